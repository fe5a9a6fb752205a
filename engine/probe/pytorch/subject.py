"""A PyTorch model with its inputs, as the probe asks for it."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from ...errors import InputError, quoted
from ..adapter import Setup
from ..repair.plan import Plan
from ..trace import Trace
from ..user_errors import as_input_error
from .code import code_of
from .inputs import Inputs, dtype_name, read_inputs
from .measure import measure
from .restore import restored, seeded


@dataclass(frozen=True, eq=False)
class TorchSubject:
    model: nn.Module
    inputs: Inputs
    training: bool
    device: torch.device | None
    """None leaves the model where it is."""

    @property
    def place(self) -> torch.device:
        return self.device or next(self.model.parameters(), self.inputs.first).device

    @property
    def settings(self) -> dict[str, Any]:
        first = self.inputs.first
        given = {"input_shape": list(first.shape), "input_dtype": dtype_name(first)}
        return {"framework": "torch", **given, "device": str(self.place)}

    @property
    def notes(self) -> tuple[str, ...]:
        return self.inputs.notes

    def trace(self, seed: int, code: str | None = None, histograms: bool = False) -> Trace:
        with seeded(seed, self.place), restored(self.model, self.device, copied=bool(code)):
            self.model.train(self.training)
            if code and self._lazy:
                measure(self.model, self._fresh_inputs(), seed)
            with as_input_error(lambda: "under the fix"):
                exec(code or "", {"model": self.model})
            return measure(self.model, self._fresh_inputs(), seed, histograms)

    def code(self, plan: Plan, trace: Trace) -> str:
        return code_of(plan, trace, self._lazy)

    @property
    def _lazy(self) -> bool:
        return any(is_lazy(parameter) for parameter in self.model.parameters())

    def _fresh_inputs(self) -> Inputs:
        """Copies, since a model may write to its input."""
        return self.inputs.mapped(lambda tensor: tensor.detach().to(self.place, copy=True))


def subject(model: nn.Module, given: object, setup: Setup) -> TorchSubject:
    device = None if setup.device is None else _read_device(setup.device)
    _require_measurable(model)
    return TorchSubject(model, read_inputs(model, given, setup), setup.mode == "train", device)


def _read_device(given: object) -> torch.device:
    try:
        device = torch.device(str(given))
    except RuntimeError:
        raise InputError(f"unknown device {quoted(given)}; use cpu, cuda, cuda:1 or mps") from None
    try:
        torch.zeros(1, device=device).item()
    except Exception:  # each missing backend fails in a way of its own
        raise InputError(f"the device {quoted(given)} is not available to this PyTorch") from None
    return device


def _require_measurable(model: nn.Module) -> None:
    if any(isinstance(module, torch.jit.ScriptModule) for module in model.modules()):
        raise InputError("TorchScript hides a module's layers; check the model before scripting")
    for name, tensor in (*model.named_parameters(), *model.named_buffers()):
        if tensor.is_meta:
            raise InputError(
                f"{quoted(name)} is on the meta device and has no values; call to_empty and "
                "initialize the model first"
            )
        if isinstance(tensor, nn.Parameter) and not is_lazy(tensor) and tensor.is_inference():
            raise InputError(
                f"{quoted(name)} was made under torch.inference_mode and can have no gradient; "
                "build the model outside it"
            )
