"""The faults that lie in a model's code. No redraw mends them, so each says what to change."""

import math
from collections.abc import Iterator
from dataclasses import replace

from ...errors import printable
from ...models.trace import Trace, Write, role_of
from ...names import named, some
from ...numbers import decades, short
from ...results.findings import Finding

_UNLIKE_DECADES = 0.3


def no_gradient(trace: Trace, broken: bool) -> Iterator[Finding]:
    """`broken` says that the passes have an error, which explains any missing gradient."""
    trainable = {n: p for n, p in trace.parameters.items() if p.trainable and p.tensor.values.size}
    if trace.parameters and not trainable:
        message = (
            f"All {len(trace.parameters):,} parameters are frozen, so training can change nothing. "
            "Unfreeze those that should learn."
        )
        yield Finding("no_gradient", "error", None, message, next(iter(trace.parameters)), True)
    unreached = [name for name, parameter in trainable.items() if parameter.gradient is None]
    still = [n for n, p in trainable.items() if p.gradient is not None and not p.learns]
    learning = {
        role_of(name)
        for name, parameter in trainable.items()
        if parameter.learns and not parameter.rounding
    }

    def gravity(names: list[str]) -> str:
        """LayerDrop and routers skip some blocks of many, and a token may serve another task."""
        lone = (n for n in names if trainable[n].tensor.matrix and role_of(n) not in learning)
        return "warning" if next(lone, None) else "note"

    def finding(severity: str, names: list[str], what: str, in_code: bool = True) -> Finding:
        names = sorted(names, key=lambda name: gravity([name]) == "note")
        message = f"{len(names)} of {len(trainable)} parameters ({some(names)}) {what}"
        return Finding("no_gradient", severity, None, message, names[0], in_code)

    at_work = _at_work(trace) if unreached else set()
    cut = [name for name in unreached if name in at_work]
    if cut and trace.severed:
        what = (
            "get no gradient, as they are in a reentrant checkpoint none of whose inputs needs "
            "one. Pass use_reentrant=False."
        )
        yield finding("error", cut, what)
    elif unreached:
        severity = "warning" if cut else gravity(unreached)
        what = (
            "are not reached by this backward pass. Look for an unused module, detach or no_grad."
        )
        yield finding("error" if len(unreached) == len(trainable) else severity, unreached, what)
    if not broken and (noise := [name for name, p in trainable.items() if p.rounding]):
        what = (
            "get a gradient that is zero but for rounding. Look for a step that cancels their "
            "effect, such as dividing a single chosen weight by its own sum."
        )
        yield finding(gravity(noise), noise, what)
    zero = next((layer for layer in trace.layers if layer.zero), None)
    if still and broken:
        yield finding("note", still, "get a gradient of exactly zero.")
        return
    waiting = [name for name in still if zero and learning and not trainable[name].stuck]
    if waiting:
        what = f"get no gradient until zero weights, such as those of {zero}, have taken a step."
        yield finding("note", waiting, what)
    if still := [name for name in still if name not in waiting]:
        what = "get a gradient of exactly zero. Look for a step function, or a dead or masked path."
        silent = any(layer.figures["activation_rms"] == 0 for layer in trace.layers if layer.signal)
        silent &= not (zero and learning)  # then it is the zeros that are silent
        severity = "error" if not learning else "warning" if silent else gravity(still)
        yield finding(severity, still, what, in_code=not silent)


def _at_work(trace: Trace) -> set[str]:
    """The weights that the outputs are computed from."""
    needed = set(trace.outputs)
    for layer in reversed(trace.layers):
        if layer.index in needed:
            needed |= layer.parents
    return {use.name for layer in trace.layers if layer.index in needed for use in layer.weights}


def overwritten(trace: Trace) -> Iterator[Finding]:
    for name, parameter in trace.parameters.items():
        write, values = parameter.written, parameter.tensor.values
        lost = write and write.undone
        if write and lost and not lost.learned and _differs(lost, values.mean, values.std):
            message = (
                f"{named(name)} was set on purpose at {printable(lost.site)}, to a mean of "
                f"{short(lost.mean)} and a std of {short(lost.std)}, and an initializer for many "
                f"parameters then overwrote it. Leave it out at {printable(write.site)}, or set it "
                "again afterwards."
            )
            yield Finding("overwritten", "warning", None, message, name, in_code=True)


def _differs(lost: Write, mean: float, std: float) -> bool:
    sizes = math.hypot(lost.mean, lost.std), math.hypot(mean, std)
    shifted = abs(lost.mean - mean) > max(sizes) / 2
    return max(sizes) > 0 and (shifted or not abs(decades(*sizes)) < _UNLIKE_DECADES)


def wiped(trace: Trace) -> Iterator[Finding]:
    """Loaded values that were drawn again. People do that on purpose to the last layers."""
    writes = {name: p.written for name, p in trace.parameters.items() if p.written}
    lost = {name: x.undone for name, x in writes.items() if x.undone and x.undone.learned}
    used = {name: layer for name, (layer, _) in trace.first_uses.items() if name in writes}
    gone = [layer for name, layer in used.items() if name in lost]
    left = [layer for name, layer in used.items() if writes[name].origin == "loaded"]
    last = max((layer.index for layer in left if layer.weights), default=math.inf)
    at_end = all(layer.index > last for layer in gone) and len(gone) <= len(left)
    if gone and not (left and (at_end or len(set(gone)) == 1)):
        name = next(name for name in used if name in lost)
        message = (
            f"{len(lost):,} parameters ({some(lost)}) were loaded at {printable(lost[name].site)}, "
            f"and then wiped at {printable(writes[name].site)}. Initialize the model first and "
            "load it afterwards, or initialize only the new layers."
        )
        yield Finding("overwritten", "warning", None, message, name, in_code=True)


def zero_buffers(trace: Trace) -> Iterator[Finding]:
    if names := trace.zero_buffers:
        message = (
            f"The model relies on {some(names)}, which {'holds' if len(names) == 1 else 'hold'} "
            "only zeros, as to_empty leaves a buffer that no checkpoint fills. Compute it again "
            "after loading."
        )
        yield Finding("uninitialized", "warning", None, message, names[0], in_code=True)


def unregistered(trace: Trace) -> Iterator[Finding]:
    if names := trace.unregistered:
        message = (
            f"A plain list or dict holds {some(names)}, so model.parameters() leaves "
            f"{'it' if len(names) == 1 else 'them'} out of the optimizer, the checkpoint and this "
            "check. Use nn.ModuleList, nn.ModuleDict or nn.ParameterList."
        )
        yield Finding("unregistered", "warning", None, message, names[0], in_code=True)


def with_spoiler(trace: Trace, finding: Finding) -> Finding:
    """An inf or a nan out of ordinary values, put down to the operation that made it."""
    tensor = {"overflow": "activation", "gradient_overflow": "gradient"}.get(finding.code, "")
    if not (finding.in_code and (operation := trace.spoilers.get(tensor))):
        return finding
    narrow = " Use an epsilon above 6e-8, below which float16 has only zero." * (
        trace.dtype == "float16"
    )
    message = f"{named(operation)} makes the first inf or nan. {finding.message}{narrow}"
    return replace(finding, message=message, name=operation)
