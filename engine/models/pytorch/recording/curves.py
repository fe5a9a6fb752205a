"""Runs each value-by-value function of a pass on `PROBE` too, which gives its result a curve."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ....network.profile import PROBE, Profile
from ...common.nonlinearities import profile_of
from ..functions import ACTIVATIONS, COPIES
from .flow import ByTensor

_ARITHMETIC = ("add", "sub", "mul", "div", "truediv", "pow")
_POINTWISE = {
    *ACTIVATIONS,
    *(prefix + name for name in _ARITHMETIC for prefix in ("", "r", "i")),
    *("square", "neg", "abs", "sign", "exp", "expm1", "log", "log1p", "sqrt", "cos", "atan", "erf"),
    *("clamp", "clamp_min", "clamp_max", "clip", "maximum", "minimum", "where"),
    *("gt", "ge", "lt", "le"),
    *("hardshrink", "softshrink", "tanhshrink", "reciprocal"),
}


@dataclass(frozen=True, eq=False)
class TensorCurve:
    root: object
    """Stands for the tensor that it starts from."""
    values: Tensor
    steps: tuple[str, ...] = ()

    @property
    def composed(self) -> bool:
        """Whether it is more than one known function."""
        return bool(self.steps) and (len(self.steps) > 1 or self.steps[0] not in ACTIVATIONS)

    def profile(self, name: str) -> Profile | None:
        """The activation that it is, or None for a straight line. A composed one gets `name`."""
        known = self.steps and not self.composed
        return profile_of(self.steps[0] if known else name, self.values.double().numpy().tobytes())


class TensorCurves:
    def __init__(self) -> None:
        self._curves: ByTensor[TensorCurve] = ByTensor()
        self._points = torch.from_numpy(PROBE)

    def of(self, tensor: Tensor) -> TensorCurve | None:
        return self._curves.get(tensor)

    def restart(self, tensor: Tensor) -> None:
        """Later curves start from this tensor."""
        self._curves[tensor] = TensorCurve(object(), self._points)

    def extend(
        self,
        name: str,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
    ) -> TensorCurve | None:
        """The curve of a call's result. Ask before the call, which may work in place."""
        if name in COPIES:
            return self.of(args[0])
        given = [x for x in (*args, *kwargs.values()) if isinstance(x, Tensor)]
        signals = given[:1] if name == "prelu" else [x for x in given if x.numel() > 1]
        if name not in _POINTWISE or not signals or "out" in kwargs:
            return None
        if not self.of(signals[0]):
            self.restart(signals[0])
        curves = {id(tensor): curve for tensor in signals if (curve := self.of(tensor))}
        first = curves[id(signals[0])]
        if any(id(x) not in curves or curves[id(x)].root is not first.root for x in signals):
            return None

        def stand_in(value: Any) -> Any:
            if id(value) in curves:
                return curves[id(value)].values.clone()
            return value.detach().cpu().double().mean() if isinstance(value, Tensor) else value

        try:
            values = function(*map(stand_in, args), **{k: stand_in(v) for k, v in kwargs.items()})
        except (RuntimeError, TypeError):
            return None
        return (
            TensorCurve(first.root, values, (*first.steps, name))
            if isinstance(values, Tensor)
            else None
        )

    def set(self, tensor: Tensor, curve: TensorCurve | None) -> None:
        self._curves[tensor] = curve
