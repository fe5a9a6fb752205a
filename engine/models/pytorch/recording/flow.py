"""Where each tensor of a forward pass comes from."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from torch import Tensor, nn

Value = TypeVar("Value")


class ByTensor(Generic[Value]):
    """A table of facts about tensors that keeps none of them alive."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[weakref.ref[Tensor], Value | None]] = {}

    def __setitem__(self, tensor: Tensor, value: Value | None) -> None:
        self._entries[id(tensor)] = weakref.ref(tensor), value

    def get(self, tensor: Tensor) -> Value | None:
        entry = self._entries.get(id(tensor))
        return entry[1] if entry and entry[0]() is tensor else None  # an id may be used again


class Origin(NamedTuple):
    layers: frozenset[int] = frozenset()
    """The nearest layers that it was computed from."""
    signal: bool = False
    parameters: frozenset[str] = frozenset()
    """The parameters that it is made of, as long as it has not met the signal."""
    version: int | None = None
    """The tensor's version, if it is its one layer's own output. A write in place changes that."""

    @property
    def last(self) -> int:
        """The latest of its layers, or the input."""
        return max([0, *self.layers])

    @classmethod
    def of(cls, origins: Sequence["Origin"]) -> "Origin":
        if len(origins) == 1:
            layers, signal, parameters, _ = origins[0]
            return cls(layers, signal, frozenset() if signal else parameters)
        signal = any(origin.signal for origin in origins)
        return cls(
            frozenset(layer for origin in origins for layer in origin.layers),
            signal,
            frozenset(() if signal else (name for o in origins for name in o.parameters)),
        )


_UNKNOWN = Origin()


class Flow:
    def __init__(self) -> None:
        self._origins: ByTensor[Origin] = ByTensor()
        self.parameters: dict[str, Tensor] = {}
        self.latest = 0

    def add_parameters(self, model: nn.Module) -> None:
        """Tied weights are one tensor, under the first of their names."""
        self.parameters = dict(model.named_parameters())
        for name, parameter in self.parameters.items():
            self[parameter] = Origin(parameters=frozenset({name}))

    def __setitem__(self, tensor: Tensor, origin: Origin) -> None:
        self._origins[tensor] = origin

    def __getitem__(self, tensor: Tensor) -> Origin:
        origin = self._origins.get(tensor) or _UNKNOWN
        if origin == _UNKNOWN and tensor.grad_fn is not None:
            # A compiled kernel made it out of sight, most likely from what came last.
            return Origin(frozenset({self.latest}), signal=True)
        return origin

    def carried(self, tensor: Tensor) -> Origin:
        """Ids, masks and labels depend on the input, but are no path for a layer's values."""
        continuous = tensor.is_floating_point() or tensor.is_complex()
        return self[tensor] if continuous else Origin(signal=self[tensor].signal)

    def spread(self, call: "Invocation") -> None:
        """Gives what a call has made, or written to, the origin of what it has read."""
        origin = call.origin = Origin.of(call.origins)
        for tensor in call.results:
            if not any(tensor is operand for operand in call.operands):
                self[tensor] = origin
        for target in call.targets:
            for changed in (target, target._base):
                if changed is not None and not isinstance(changed, nn.Parameter):
                    self[changed] = Origin.of([origin, self[changed]])

    def layer_of(self, tensor: Tensor) -> int | None:
        """The layer whose output this very tensor is, if it has not been overwritten."""
        origin = self[tensor]
        current = origin.version is not None and origin.version == version_of(tensor)
        return min(origin.layers) if current else None


def version_of(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


@dataclass(slots=True)
class Invocation:
    """One call of a PyTorch function."""

    name: str
    module: str
    """The innermost module that was running."""
    function: Callable[..., Any]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    operands: list[Tensor]
    """The tensors that it read."""
    origins: list[Origin]
    origin: Origin = field(init=False)
    results: list[Tensor] = field(init=False)
    targets: list[Tensor] = field(init=False)
    """The tensors that it changed in place."""

    @property
    def result(self) -> Tensor:
        return self.results[0]

    @property
    def label(self) -> str:
        return f"{self.module}.{self.name}()".lstrip(".")

    @property
    def signals(self) -> list[Tensor]:
        """The operands that carry the input, as opposed to masks, weights and adjacency."""
        pairs = zip(self.operands, self.origins, strict=True)
        return [tensor for tensor, origin in pairs if origin.signal and tensor.requires_grad]

    def argument(self, position: int, keyword: str, default: Any = None) -> Any:
        given = self.args[position] if position < len(self.args) else self.kwargs.get(keyword)
        return default if given is None else given
