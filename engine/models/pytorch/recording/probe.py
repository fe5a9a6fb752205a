"""A forward pass that only keeps what goes into each module, and what comes out."""

from contextlib import ExitStack
from functools import partial

from torch import nn
from torch._C import DisableTorchFunction
from torch.overrides import TorchFunctionMode

from ....arrays import Array
from ....names import module_of
from ..inputs import TorchInputs
from ..values import array_of, measurable, tensors_in
from .flow import ByTensor


def outputs_by_module(
    model: nn.Module, inputs: TorchInputs, guard: TorchFunctionMode
) -> list[tuple[str, Array]]:
    """What enters a module, and came out of none, is the work of the module around it."""
    found: list[tuple[str, Array]] = []
    seen: ByTensor[bool] = ByTensor()

    def keep(name: str, module: nn.Module, *given: object) -> None:
        with DisableTorchFunction():
            for tensor in tensors_in(given[-1])[:1]:
                if measurable(tensor) and not seen.get(tensor):
                    seen[tensor] = True
                    found.append((name, array_of(tensor).copy()))

    with ExitStack() as hooks:
        for name, module in model.named_modules():
            hooks.enter_context(module.register_forward_pre_hook(partial(keep, module_of(name))))
            hooks.enter_context(module.register_forward_hook(partial(keep, name)))
        with guard:
            inputs.through(model)
    return found
