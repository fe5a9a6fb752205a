"""Watches for mistakes in the code of a forward pass, which no layer's figures would name."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial

from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from ...trace import AMPLIFYING
from ..functions import PRODUCTS, RECURRENT, role
from ..values import array_of, buffers_of, measurable, moments
from .flow import ByTensor, Invocation

_SUMS = {"sum", "index_add", "scatter_add", "scatter_reduce", "index_reduce", "sparse_mm", "spmm"}
_ALONG_AN_AXIS = {"softmax", "log_softmax", "cumsum", "normalize", "mean", "std", "var"}


def summed(call: Invocation, has_weights: bool) -> tuple[str, float] | None:
    """A sum over neighbours or positions that raises the signal, and by what factor."""
    if call.name not in _SUMS and (call.name not in PRODUCTS or has_weights):
        return None
    terms = [tensor for tensor in call.signals if measurable(tensor)]
    # A product with weights, or of two signals as in attention, is no plain sum.
    if not terms or call.result.ndim < 2 or (call.name in PRODUCTS and len(terms) > 1):
        return None
    before, after = (moments(array_of(tensor)).rms for tensor in (terms[-1], call.result))
    return (call.label, after / before) if after > AMPLIFYING * before > 0 else None


def reorders(call: Invocation, batch: int) -> bool:
    """Whether a call may take values from one example to another. Most keep the examples first."""
    if call.name in RECURRENT or call.name.startswith("multi_head"):
        return True
    if call.name in _ALONG_AN_AXIS:
        return call.argument(1, "dim") == 0 or call.kwargs.get("dim") == 0
    shape = call.result.shape
    return len(shape) > 1 and shape[0] != batch and (len(shape) > 2 or shape[0] % batch != 0)


def unregistered(model: nn.Module) -> dict[str, Tensor]:
    """The trainable tensors that only an attribute, a list or a dict holds, with their paths."""
    known = set(map(id, model.parameters()))
    return {
        path: parameter
        for prefix, module in model.named_modules()
        for name, value in vars(module).items()
        if isinstance(value, Tensor) or (isinstance(value, (list, tuple, dict)) and value)
        if value is not module._parameters and value is not module._modules
        for path, parameter in _parameters_in(value, f"{prefix}.{name}".lstrip("."))
        if id(parameter) not in known and parameter.requires_grad and not is_lazy(parameter)
    }


def _parameters_in(value: object, path: str, levels: int = 3) -> Iterator[tuple[str, Tensor]]:
    """`levels` bounds the search, since a container may hold itself."""
    if isinstance(value, Tensor) and value.is_leaf:
        yield path, value
    elif isinstance(value, nn.Module):
        yield from value.named_parameters(path)
    elif isinstance(value, list | tuple | dict) and levels:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _parameters_in(item, f"{path}.{key}", levels - 1)


class ZeroBuffers:
    """Finds the buffers of zeros that the pass reads as if they held something."""

    def __init__(self, buffers: Mapping[str, Tensor], filled: Collection[str]) -> None:
        """`filled` names some that are known to hold values. Whole numbers may well be zeros."""
        zeros = {
            name: buffer
            for name, buffer in buffers.items()
            if name not in filled and buffer.numel() > 1
            if measurable(buffer) or (buffer.dtype.itemsize == 1 and not buffer.any())
        }
        self._buffers, self._needed = zeros, {name for name in zeros if "running_var" in name}
        self._views: ByTensor[str] = ByTensor()
        for name, buffer in zeros.items():
            self._views[buffer] = name

    def see(self, call: Invocation) -> None:
        for operand in call.operands if self._buffers else ():
            if not (name := self._views.get(operand)):
                continue
            if len(call.operands) == 1:
                self._views[call.result] = name
                continue
            # Adding a vector of zeros is how a fixed bias or a running mean starts.
            table = sum(size > 1 for size in self._buffers[name].shape) > 1
            scales = call.name in (*PRODUCTS, "outer") or role(call.name, operand, 1) == "scale"
            if scales or (table and call.name in ("add", "iadd", "radd", "where", "masked_fill")):
                self._needed.add(name)

    def found(self, model: nn.Module) -> tuple[str, ...]:
        """The buffers' names. Ask after the pass, which may fill some, as it does a cache."""
        after = self._buffers | buffers_of(model) if self._needed else {}
        needed = (name for name in self._buffers if name in self._needed)
        return tuple(name for name in needed if "running_" in name or not after[name].any())


class NanSources:
    """Finds the operation that makes the first inf or nan, by looking at every result."""

    def __init__(self) -> None:
        self.found: dict[str, str] = {}
        self._makers: ByTensor[str] = ByTensor()

    def see(self, call: Invocation) -> None:
        result = call.result
        if result.grad_fn:
            result.grad_fn.register_hook(partial(self._backward, call.label))
        # Minus infinity is a mask, unless it comes from a logarithm or a division.
        masks = not call.name.startswith(("log", "div", "truediv"))
        if bool((result.isnan() | result.isposinf() if masks else ~result.isfinite()).any()):
            inherited = filter(None, map(self._makers.get, call.operands))
            self._makers[result] = next(inherited, call.label)

    def reached(self, tensor: Tensor) -> None:
        """Takes a layer's output or a loss. A nan that is masked before either is harmless."""
        if maker := self._makers.get(tensor):
            self.found.setdefault("activation", maker)

    def _backward(
        self, label: str, passed: Sequence[Tensor | None], received: Sequence[Tensor | None]
    ) -> None:
        def finite(tensors: Sequence[Tensor | None]) -> bool:
            return all(t is None or t.is_sparse or bool(t.isfinite().all()) for t in tensors)

        if "gradient" not in self.found and finite(received) and not finite(passed):
            self.found["gradient"] = label
