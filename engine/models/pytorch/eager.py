"""Runs compiled code, reentrant checkpoints and `torch.cond` in the open, where layers show."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import CheckpointFunction

CHECKPOINTED = "initx.checkpointed"
"""The key in a graph node's metadata which says that its result entered a reentrant checkpoint."""


class Checkpoints:
    def __init__(self) -> None:
        self.severed = False
        """Whether a reentrant checkpoint has run with no input that needs a gradient."""

    def apply(self, run: Callable[..., Any], preserve_rng_state: bool, *args: Any) -> Any:
        """A reentrant checkpoint in the open. As there, only its inputs can ask for gradients."""
        wanting = [x for x in args if isinstance(x, Tensor) and x.requires_grad]
        for node in filter(None, (tensor.grad_fn for tensor in wanting)):
            node.metadata[CHECKPOINTED] = True  # type: ignore[index]
        self.severed |= torch.is_grad_enabled() and not wanting
        with torch.set_grad_enabled(torch.is_grad_enabled() and bool(wanting)):
            return run(*args)


@contextmanager
def eager(checkpoints: Checkpoints) -> Iterator[None]:
    with ExitStack() as undo:
        if "torch._dynamo" in sys.modules:
            undo.enter_context(uncompiled())
            undo.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", ".*when there are global hooks")  # they are ours
        checkpoint: Any = CheckpointFunction
        checkpoint.apply = checkpoints.apply
        undo.callback(delattr, checkpoint, "apply")
        undo.callback(setattr, torch, "cond", torch.cond)
        torch.cond = _cond
        yield


@contextmanager
def uncompiled() -> Iterator[None]:
    stance = getattr(torch.compiler, "set_stance", None)  # from PyTorch 2.6
    with stance("force_eager") if stance else torch._dynamo.config.patch(disable=True):
        yield


def _cond(pred: Any, true_fn: Any, false_fn: Any, operands: Any = ()) -> Any:
    return (true_fn if pred else false_fn)(*operands)
