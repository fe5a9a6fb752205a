"""A PyTorch model as named parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from ...checkpoints.readers.stored import Stored
from ...errors import InputError, quoted
from ..adapter import Setup
from ..common.numpy_listing import as_stored
from ..plan import Plan
from ..user_errors import as_input_error
from .code import code_of
from .inputs import TorchInputs, read_inputs
from .recording.flow import version_of
from .restore import restored, seeded
from .subject import obstacle_in
from .values import array_of


@dataclass(frozen=True, eq=False)
class TorchListing:
    model: nn.Module
    inputs: TorchInputs | None
    """Inputs for a first pass, if the model has lazy layers that get their values in it."""
    seed: int
    framework = "torch"
    ordered = True

    @cached_property
    def _values(self) -> dict[str, torch.Tensor]:
        return self._changed("") if self.inputs else _values(self.model)

    @cached_property
    def tensors(self) -> Sequence[Stored]:
        return self._listed(self._values)

    def code(self, plan: Plan) -> str:
        return code_of(plan, self.model, {tensor.name: tensor.kernel for tensor in self.tensors})

    def after(self, code: str) -> Sequence[Stored]:
        return self._listed(self._changed(code))

    def _changed(self, code: str) -> dict[str, torch.Tensor]:
        places = {parameter.device for parameter in self.model.parameters()}
        copied = self.model.parameters() if code else ()
        with seeded(self.seed, places), restored(self.model, None, copied) as guard:
            if self.inputs:
                inputs = self.inputs.mapped(lambda tensor: tensor.detach().clone())
                with guard, as_input_error(lambda: "in the forward pass"):
                    inputs.through(self.model)
            exec(code, {"model": self.model})
            return _values(self.model)

    def _listed(self, values: dict[str, torch.Tensor]) -> list[Stored]:
        roles = {
            f"{path}.weight".lstrip("."): "kernel" if isinstance(module, nn.Linear) else "embedding"
            for path, module in self.model.named_modules()
            if isinstance(module, nn.Embedding | nn.EmbeddingBag | nn.Linear)
        }
        tensors = as_stored(values, "torch", array_of)
        counts = {
            name: version_of(p) for name, p in self.model.named_parameters() if not is_lazy(p)
        }
        return [
            replace(x, role=roles.get(x.name, x.role), updates=counts.get(x.name, 0))
            for x in tensors
        ]


def listing(model: nn.Module, given: object, setup: Setup) -> TorchListing:
    lazy = any(map(is_lazy, model.parameters()))
    return TorchListing(model, read_inputs(model, given, setup) if lazy else None, setup.seed)


def _values(model: nn.Module) -> dict[str, torch.Tensor]:
    for name, parameter in model.named_parameters():
        if obstacle := obstacle_in(parameter):
            raise InputError(f"{quoted(name)} {obstacle}")
    return {name: p.data for name, p in model.named_parameters() if not is_lazy(p)}
