"""Whether a parameter with next to no gradient can learn, which only a few steps can show.

Behind a zero or a tiny scale there is no gradient at first, and there is one once that has moved.
"""

from dataclasses import replace

from ..models.adapter import Subject
from ..models.common.practice import Schedule
from ..models.trace import Trace

RATE = 1e-3
"""Adam's usual one."""

_STEPS = (2, 4, 8)
"""Each step frees the weights behind one more zero."""

_FAINT = 1e-5
"""The share of the largest pull on the loss at which a gradient nears Adam's epsilon."""


def stepped(subject: Subject, trace: Trace, seed: int, code: str | None = None) -> Trace:
    """The trace, with those parameters marked as stuck that steps on a copy do not move."""
    parameters, faint = trace.parameters, _faint(trace)
    if (
        trace.overflowed
        or trace.streamed
        or not (faint or any(layer.zero for layer in trace.layers))
    ):
        return trace
    stuck = faint | {name for name, p in parameters.items() if p.gradient and not p.learns}
    needed = stuck | {name for name, p in parameters.items() if p.tensor.values.rms < RATE}
    needed |= {use.name for layer in trace.layers if layer.zero for use in layer.uses}
    # A parameter with a sound gradient moves by the rate at each step.
    least = {name: RATE / 10 / trace.values(name).rms for name in faint}
    for steps in _STEPS if any(parameter.learns for parameter in parameters.values()) else ():
        if stuck:
            schedule = Schedule(steps, "adam", RATE, only=needed)
            moved = subject.practise(seed, schedule, trace.objective, code).update_ratios
            stuck = {name for name in stuck if not moved.get(name, 0) > least.get(name, 0)}
    marked = {name: replace(parameters[name], stuck=True) for name in stuck}
    return replace(trace, parameters={**parameters, **marked})


def _faint(trace: Trace) -> set[str]:
    """The first weights, if their gradient is tiny. Whatever starves later ones starves them."""
    pulls = {
        name: p.gradient.rms * p.tensor.values.rms * p.tensor.values.size
        for name, p in trace.parameters.items()
        if p.gradient and p.tensor.matrix and not p.rounding
    }
    first = next((layer.weights for layer in trace.layers if layer.signal and layer.weights), [])
    floor = _FAINT * max(pulls.values(), default=0)
    return {use.name for use in first if 0 < pulls.get(use.name, 0) < floor}
