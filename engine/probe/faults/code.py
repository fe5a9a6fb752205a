"""The faults that lie in a model's code. No redraw mends them, so each says what to change."""

import math
from collections.abc import Iterator
from dataclasses import replace

from ...checkpoints.tensors import named, some
from ...errors import printable
from ...numbers import decades, short
from ...results.findings import Finding
from ..trace import Trace, Write, role_of

_UNLIKE_DECADES = 0.3


def no_gradient(trace: Trace, broken: bool) -> Iterator[Finding]:
    """`broken` says that the passes have an error, which explains any missing gradient."""
    trainable = {n: p for n, p in trace.parameters.items() if p.trainable and p.tensor.values.size}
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

    if unreached:
        severity = "error" if len(unreached) == len(trainable) else gravity(unreached)
        what = (
            "are not reached by this backward pass. Look for an unused module, detach or no_grad."
        )
        yield finding(severity, unreached, what)
    if not broken and (noise := [name for name, p in trainable.items() if p.rounding]):
        what = (
            "get a gradient that is zero but for rounding. Look for a step that cancels their "
            "effect, such as dividing a single chosen weight by its own sum."
        )
        yield finding(gravity(noise), noise, what)
    zero = next((layer for layer in trace.layers if layer.zero), None)
    if still and broken:
        yield finding("note", still, "get a gradient of exactly zero.")
    elif still and zero and learning:
        what = f"get no gradient until zero weights, such as those of {zero}, have taken a step."
        yield finding("note", still, what)
    elif still:
        what = "get a gradient of exactly zero. Look for a step function, or a dead or masked path."
        silent = any(layer.figures["activation_rms"] == 0 for layer in trace.layers if layer.signal)
        severity = "error" if not learning else "warning" if silent else gravity(still)
        yield finding(severity, still, what, in_code=not silent)


def overwritten(trace: Trace) -> Iterator[Finding]:
    for name, parameter in trace.parameters.items():
        write, values = parameter.written, parameter.tensor.values
        if write and (lost := write.undone) and _differs(lost, values.mean, values.std):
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
