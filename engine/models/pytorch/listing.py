"""A PyTorch model as named parameters, and the code that draws some of them again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from ...checkpoints.readers.stored import Stored
from ...errors import InputError, quoted
from ...schemes.distributions import Distribution, TruncatedNormal, Uniform
from ...schemes.structured import Identity, Structured
from ..adapter import Setup
from ..common.numpy_listing import as_stored
from ..redraws import Redraws, Region, subscript
from ..user_errors import as_input_error
from .code import program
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

    def code(self, redraws: Redraws) -> str:
        statements = {
            name: "\n".join(line for x in regions for line in _lines(x, self._values[name]))
            for name, regions in redraws.items()
        }
        ranks = {name: values.ndim for name, values in self._values.items()}
        return "\n".join(program(statements, ranks, lazy=bool(self.inputs)))

    def after(self, code: str) -> Sequence[Stored]:
        return self._listed(self._changed(code))

    def _changed(self, code: str) -> dict[str, torch.Tensor]:
        places = {parameter.device for parameter in self.model.parameters()}
        copied = self.model.parameters() if code else ()
        with seeded(self.seed, places), restored(self.model, None, copied) as guard:
            if self.inputs:
                inputs = self.inputs.mapped(lambda tensor: tensor.detach().clone())
                with guard, as_input_error(lambda: "in the forward pass"):
                    self.model(*inputs.args, **inputs.kwargs)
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


def _lines(region: Region, parameter: torch.Tensor) -> Iterator[str]:
    index = subscript(region.index, tuple(parameter.shape))
    target = f"p.data{index}" if index else "p"
    first, *others = region.draws
    if isinstance(first, Structured):
        identity = isinstance(first, Identity)
        gain = "" if f"{first.gain:.4g}" == "1" else f"{first.gain:.4g}"
        # orthogonal_ sees the first axis against the rest, and has no QR for 16 bits.
        plain = parameter.is_contiguous() and parameter.element_size() >= 4
        if not identity and plain and first.shape[0] == region.shape[0]:
            yield f"torch.nn.init.orthogonal_({target}{gain and f', gain={gain}'})"
        else:
            matrix = f"torch.eye{first.shape}"
            if not identity:
                matrix = f"torch.nn.init.orthogonal_(torch.empty{first.shape})"
            reshaped = "" if first.shape == region.shape else f".reshape({region.shape})"
            yield f"p.data{index}.copy_({gain and f'{gain} * '}{matrix}{reshaped})"
    else:
        yield _call(first, target)
    for draw in others:
        yield f"p.data{index} += {_call(draw, f'torch.empty_like({target})')}"


def _call(draw: Distribution, target: str) -> str:
    low, high = draw.bounds
    if low == high:
        named = {0.0: "zeros_", 1.0: "ones_"}.get(low)
        call = f"{named}({target})" if named else f"constant_({target}, {low:.4g})"
    elif isinstance(draw, Uniform):
        call = f"uniform_({target}, {low:.4g}, {high:.4g})"
    elif isinstance(draw, TruncatedNormal):
        call = f"trunc_normal_({target}, std={draw.scale:.4g}, a={low:.4g}, b={high:.4g})"
    else:
        mean = f"mean={draw.mean:.4g}, " if draw.mean else ""
        call = f"normal_({target}, {mean}std={draw.std:.4g})"
    return f"torch.nn.init.{call}"
