"""Does every parameter that should learn move? What the user's own updates show."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

from ...errors import printable
from ...models.motion import Motion
from ...models.trace import Trace
from ...names import some
from ...numbers import percent
from .fault import Fault

_NARROW = ("float16", "bfloat16")


class _Hindrance(NamedTuple):
    holds: Callable[[Motion], object]
    severity: str
    reason: str
    remedy: str
    call: str = ""
    """What to go and look at, if not the parameter."""
    freezes: bool = False
    """Whether people do this on purpose, to keep a part as it is."""


_HINDRANCES = (
    _Hindrance(
        lambda motion: motion.held is False and motion.lost == 1,
        "error",
        "No optimizer holds some parameters that get a gradient.",
        "Build the optimizer once the model is complete, look for layers in a plain list or dict, "
        "or freeze these.",
        freezes=True,
    ),
    _Hindrance(
        lambda motion: not motion.updates and motion.held is not False,
        "error",
        "Gradients are taken, and no update uses them.",
        "Call the optimizer's step after backward.",
    ),
    _Hindrance(
        lambda motion: 2 * motion.cleared > motion.updates,
        "error",
        "The gradient is cleared between backward and the update.",
        "Call zero_grad before backward, or after step.",
        "zero_grad",
    ),
    _Hindrance(
        lambda motion: motion.idle > 2 and not motion.peak_rate,
        "error",
        "The learning rate stays at zero.",
        "Look at whether the scheduler's step is called. A warm-up by epoch from zero loses the "
        "first one.",
        freezes=True,
    ),
    _Hindrance(
        lambda motion: motion.idle > max(2, motion.updates / 4),
        "error",
        "The learning rate falls to next to nothing within the first updates.",
        "Look at the scheduler, and at how often its step is called.",
    ),
    _Hindrance(
        lambda motion: 2 * motion.uncleared > motion.updates,
        "error",
        "The gradient is not cleared, so each update uses the earlier ones again.",
        "Call zero_grad after each step.",
        "zero_grad",
    ),
    _Hindrance(
        lambda motion: 2 * motion.dropped > motion.updates,
        "warning",
        "The gradient is cleared after each batch, so an update uses only the last of its batches.",
        "Call zero_grad only after step.",
        "zero_grad",
    ),
)
"""A parameter gets the first that holds."""


def unmoved(trace: Trace, trained: Collection[str], broken: bool) -> Iterator[Fault]:
    """`broken` says that the passes have an error, which explains updates that come to nothing."""
    motions = {n: p.motion for n, p in trace.parameters.items() if p.motion and p.motion.pushed}
    if spoilt := {name: x for name, x in motions.items() if x.spoilt is not None and not broken}:
        yield _spoilt(trace, spoilt)
        return
    left, moving = dict(motions), [name for name, motion in motions.items() if motion.lost < 1]
    meant = {*trained, *trace.copies_of(moving)} if moving else set()
    for holds, severity, reason, remedy, call, freezes in _HINDRANCES:
        if not (names := [name for name, motion in left.items() if holds(motion)]):
            continue
        left = {name: motion for name, motion in left.items() if name not in names}
        if freezes:
            names.sort(key=lambda name: name in meant)
            severity = "note" if names[0] in meant else severity
        elif moving and not motions[names[0]].updates:  # a GAN may start with its critic alone
            severity = "warning"
        effect = f"That holds for {len(names)} of {len(trace.parameters)}: {some(names)}."
        if site := motions[names[0]].site:
            effect += f" The update is at {printable(site)}."
        code = "bad_update" if call else "not_moving"
        yield Fault.in_code(code, severity, call or names[0], reason, remedy, effect).about(
            () if call else names
        )
    if not broken:
        yield from _rounded(trace, {n: x for n, x in left.items() if x.updates and not x.warming})


def _spoilt(trace: Trace, motions: Mapping[str, Motion]) -> Fault:
    name = min(motions, key=lambda name: motions[name].spoilt or 0)
    dtype = trace.parameters[name].tensor.dtype
    remedy = "Look at the optimizer's settings."
    if dtype == "float16":
        remedy = "Keep the weights in float32 under autocast. Adam's eps is zero in float16."
    reason = f"An update with a finite gradient turns {some(motions)} into inf or nan in {dtype}."
    return Fault.in_code("bad_update", "error", name, reason, remedy).at(motions[name].spoilt)


def _rounded(trace: Trace, motions: Mapping[str, Motion]) -> Iterator[Fault]:
    """An update of less than half the spacing of a weight's format leaves it as it is.

    Where the rate is not known, a parameter that does not move at all may be meant not to.
    """
    tensors = {name: trace.parameters[name].tensor for name in motions}

    def is_rounded(name: str) -> bool:
        motion = motions[name]
        if tensors[name].dtype in _NARROW:
            return motion.lost > 0.5 and (motion.lost < 1 or motion.peak_rate > 0)
        exact = trace.parameters[name].rounding or not tensors[name].matrix
        return motion.lost == 1 and motion.peak_rate > 0 and not exact

    if names := sorted(filter(is_rounded, motions), key=lambda name: not tensors[name].matrix):
        dtype, motion = tensors[names[0]].dtype, motions[names[0]]
        most = 2 * sum(tensors[n].matrix for n in names) > sum(x.matrix for x in tensors.values())
        yield Fault.in_code(
            "not_moving",
            "error" if most and motion.peak_rate else "warning",
            names[0],
            f"The updates of {some(names)} round away in {dtype}.",
            "Keep the weights in float32 under autocast."
            if dtype in _NARROW
            else "Raise the rate.",
            f"Of the first one's values that had a gradient, {percent(motion.lost)} did not change "
            f"in {motion.updates} updates.",
        ).about(names)
