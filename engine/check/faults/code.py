"""The faults that lie in the code that builds a model. No redraw mends them."""

import math
from collections.abc import Iterator

from ...diagnosis.decades import NOTABLE_DECADES
from ...errors import printable
from ...models.trace import Trace, Write
from ...names import named, some
from ...numbers import decades, short
from ...results.findings import Cause
from .fault import Fault


def _warning(code: str, name: str, reason: str, remedy: str, effect: str) -> Fault:
    return Fault.of(code, "warning", effect, Cause(reason, remedy, blamed=name, in_code=True))


def overwritten(trace: Trace) -> Iterator[Fault]:
    for name, parameter in trace.parameters.items():
        write, values = parameter.written, parameter.tensor.values
        lost = write and write.undone
        if write and lost and not lost.learned and _differs(lost, values.mean, values.std):
            yield _warning(
                "overwritten",
                name,
                f"An initializer for many parameters overwrote {named(name)}, which had been set "
                "on purpose.",
                f"Leave it out at {printable(write.site)}, or set it again afterwards.",
                f"At {printable(lost.site)} it had got a mean of {short(lost.mean)} and a std of "
                f"{short(lost.std)}.",
            )


def _differs(lost: Write, mean: float, std: float) -> bool:
    sizes = math.hypot(lost.mean, lost.std), math.hypot(mean, std)
    shifted = abs(lost.mean - mean) > max(sizes) / 2
    return max(sizes) > 0 and (shifted or not abs(decades(*sizes)) < NOTABLE_DECADES)


def wiped(trace: Trace) -> Iterator[Fault]:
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
        yield _warning(
            "overwritten",
            name,
            f"Weights were loaded at {printable(lost[name].site)}, and then wiped at "
            f"{printable(writes[name].site)}.",
            "Initialize the model first and load it afterwards, or initialize only the new layers.",
            f"That lost {some(lost)}.",
        )


def zero_buffers(trace: Trace) -> Iterator[Fault]:
    if names := trace.zero_buffers:
        yield _warning(
            "uninitialized",
            names[0],
            f"The model relies on {some(names)}, in which there are only zeros.",
            "Compute such buffers again after loading.",
            "That is how to_empty leaves a buffer that no checkpoint fills.",
        )


def unregistered(trace: Trace) -> Iterator[Fault]:
    if names := trace.unregistered:
        yield _warning(
            "unregistered",
            names[0],
            f"A plain list or dict holds {some(names)}.",
            "Use nn.ModuleList, nn.ModuleDict or nn.ParameterList.",
            "What model.parameters() leaves out is not trained, saved or checked.",
        )


IN_BUILD = (overwritten, wiped, zero_buffers, unregistered)
