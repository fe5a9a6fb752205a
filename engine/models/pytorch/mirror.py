"""A torch module that stands for another library's model, whose layers are modules out of sight."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from torch import nn


class Mirror(nn.Module):
    """Shows the recorder a model's layers and parameters under the names that it is given."""

    scope: Callable[[], AbstractContextManager[object]]

    def __init__(
        self,
        original: Any,
        call: Callable[..., Any],
        layers: Mapping[str, nn.Module],
        parameters: Mapping[str, nn.Parameter],
        scope: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        """`layers` are by their dotted path, each after its parent. All its work is in `scope`."""
        super().__init__()
        vars(self).update(original=original, forward=call, scope=scope)  # and not as submodules
        self._parameters.update(parameters)
        stand_ins: dict[str, nn.Module] = {"": self}
        for path, layer in layers.items():
            parent = max((known for known in stand_ins if path.startswith(f"{known}.")), default="")
            stand_ins[path] = stand_in = _StandIn(layer)
            stand_ins[parent]._modules[path.removeprefix(f"{parent}.")] = stand_in


class _StandIn(nn.Module):
    """Passes hooks on to the layer that really runs."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        for name in ("register_forward_pre_hook", "register_forward_hook"):
            setattr(self, name, getattr(layer, name))
