"""Follows the last step's gradient back through time, in a fused recurrent layer or in a loop.

The backward pass of the loss cannot show this: where every step has a loss, each step's gradient
comes mostly from its own.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.autograd.graph import GradientEdge, get_gradient_edge, saved_tensors_hooks

from ...trace import FEWEST_STEPS, MOST_LOOPS, MOST_STEPS, Recurrence, Use
from ..functions import RECURRENT
from ..losses import projections
from ..values import array_of, moments
from .flow import Invocation

_EXAMPLES = 4


class Recurrences:
    def __init__(self) -> None:
        self._fused: dict[tuple[str, ...], Recurrence] = {}
        self._steps: dict[tuple[str, ...], list[GradientEdge]] = defaultdict(list)
        self._latest: dict[tuple[str, ...], Tensor] = {}

    def see(self, call: Invocation, uses: Sequence[Use]) -> None:
        names = [use.name for use in uses if use.role == "matrix"]
        matrices = tuple([name for name in names if "weight_hh" in name] or names)
        if matrices and call.name in RECURRENT:
            if matrices not in self._fused and len(steps := _unrolled(call)) >= FEWEST_STEPS:
                self._fused[matrices] = _recurrence(matrices, steps)
        elif matrices and call.result.requires_grad:
            self._steps[matrices].append(get_gradient_edge(call.result))
            if len(self._steps[matrices]) >= FEWEST_STEPS:
                self._latest[matrices] = call.result

    def found(self) -> Iterator[Recurrence]:
        """The recurrences. Ask between the two passes, while the graph exists."""
        yield from self._fused.values()
        for matrices, last in list(self._latest.items())[:MOST_LOOPS]:
            edges = self._steps[matrices][-MOST_STEPS:]
            gradients = torch.autograd.grad(
                last, edges, projections([last], 0), retain_graph=True, allow_unused=True
            )
            # Weights that each step applies afresh, as to its input, lead back to nothing.
            if len(steps := [g for g in gradients if g is not None]) >= FEWEST_STEPS:
                yield _recurrence(matrices, steps[:-1])
        self._latest.clear()


def _recurrence(matrices: tuple[str, ...], gradients: Sequence[Tensor]) -> Recurrence:
    return Recurrence.of(matrices, [moments(array_of(x)).rms for x in reversed(gradients)])


@torch.enable_grad()
def _unrolled(call: Invocation) -> Sequence[Tensor]:
    """Runs the layer again in float64, for the gradient of its last output by each input."""
    if not isinstance(call.args[3], bool):  # packed sequences, of which the first is the longest
        data, sizes, states, weights, biased, layers, _, _, both_ways = call.args
        steps = data[(sizes.cumsum(0) - sizes).to(data.device), None]
    else:
        data, states, weights, biased, layers, _, _, both_ways, batch_first = call.args
        steps = data.transpose(0, 1) if batch_first else data

    def wide(tensor: Tensor) -> Tensor:
        return tensor.detach().cpu().double()

    steps = wide(steps[:MOST_STEPS, :_EXAMPLES]).clone().requires_grad_()
    starts = [
        wide(s[:, : steps.shape[1]]) for s in ([states] if torch.is_tensor(states) else states)
    ]
    start = starts[0] if len(starts) == 1 else starts
    settings = biased, layers, 0.0, True, both_ways, False
    # A checkpoint around the layer would count what this saves, and miss it when it recomputes.
    with saved_tensors_hooks(Tensor.detach, lambda saved: saved):
        last = call.function(steps, start, list(map(wide, weights)), *settings)[0][-1]
    return torch.autograd.grad(last, steps, projections([last], 0))[0].unbind()
