"""A PyTorch model as named parameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import filterfalse

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from ...checkpoints.readers.stored import Stored
from ...errors import InputError, quoted
from ..adapter import Setup
from ..common.numpy_listing import as_stored
from ..plan import Plan
from ..trace import Parameter, Trace
from ..user_errors import as_input_error
from .code import code_of
from .inputs import TorchInputs, read_inputs
from .recording.flow import version_of
from .recording.measure import classes_of
from .restore import restored, seeded
from .subject import obstacle_in
from .values import array_of, buffers_of, measurable
from .weights import Weights

_Readers = dict[str, tuple[torch.Tensor, Callable[[], torch.Tensor]]]
"""By name, each parameter's shape and dtype as a tensor, and what gives its values."""


@dataclass(frozen=True, eq=False)
class TorchListing:
    model: nn.Module
    inputs: TorchInputs | None
    """Inputs for a first pass, if the model has lazy layers that get their values in it."""
    seed: int
    weights: Weights
    framework = "torch"
    ordered = True

    @cached_property
    def tensors(self) -> Sequence[Stored]:
        return self.after("") if self.inputs else self._listed(self._readers())

    def code(self, plan: Plan) -> str:
        return code_of(plan, self.model, {tensor.name: tensor.kernel for tensor in self.tensors})

    def after(self, code: str) -> Sequence[Stored]:
        places = {parameter.device for parameter in self.model.parameters()}
        copied = filterfalse(self.weights.is_parked, self.model.parameters() if code else ())
        with seeded(self.seed, places), restored(self.model, None, copied) as guard:
            if self.inputs:
                inputs = self.inputs.mapped(lambda tensor: tensor.detach().clone())
                with guard, as_input_error(lambda: "in the forward pass"):
                    inputs.through(self.model)
            with self.weights.at_hand(writing=True):
                exec(code, {"model": self.model})
            readers = self._readers()
        return self._listed(readers)

    def unrun(self) -> Trace:
        audited, parameters = self.weights.audited, self.model.named_parameters()
        return Trace.unrun(
            (
                Parameter(audited(n, p), p.requires_grad, None)
                for n, p in parameters
                if not is_lazy(p)
            ),
            tuple(audited(n, x) for n, x in buffers_of(self.model).items() if measurable(x)),
            classes_of(self.model),
        )

    def _readers(self) -> _Readers:
        for name, parameter in (parameters := dict(self.model.named_parameters())).items():
            if obstacle := obstacle_in(parameter):
                raise InputError(f"{quoted(name)} {obstacle}")
        return {
            n: (p.data, self.weights.reader(p)) for n, p in parameters.items() if not is_lazy(p)
        }

    def _listed(self, readers: _Readers) -> list[Stored]:
        roles = {
            f"{path}.weight".lstrip("."): "kernel" if isinstance(module, nn.Linear) else "embedding"
            for path, module in self.model.named_modules()
            if isinstance(module, nn.Embedding | nn.EmbeddingBag | nn.Linear)
        }
        by_id = {id(tensor): read for tensor, read in readers.values()}
        shaped = {name: tensor for name, (tensor, _) in readers.items()}
        tensors = as_stored(shaped, "torch", lambda tensor: array_of(by_id[id(tensor)]()))
        counts = {
            name: version_of(p) for name, p in self.model.named_parameters() if not is_lazy(p)
        }
        return [
            replace(x, role=roles.get(x.name, x.role), updates=counts.get(x.name, 0))
            for x in tensors
        ]


def listing(model: nn.Module, given: object, setup: Setup) -> TorchListing:
    inputs = read_inputs(model, given, setup) if any(map(is_lazy, model.parameters())) else None
    return TorchListing(model, inputs, setup.seed, setup.weights or Weights())
