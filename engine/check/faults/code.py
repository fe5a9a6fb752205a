"""The faults that lie in the code that builds a model. No redraw mends them."""

import math
from collections.abc import Iterator

from ...diagnosis.decades import NOTABLE_DECADES
from ...errors import printable
from ...models.provenance import Provenance
from ...models.trace import Trace
from ...models.writes import Write
from ...names import named, some
from ...numbers import decades, short
from .fault import Fault


def overwritten(trace: Trace) -> Iterator[Fault]:
    for name, parameter in trace.parameters.items():
        write, values = parameter.written, parameter.tensor.values
        lost = write and write.undone
        if write and lost and not lost.learned and _differs(lost, values.mean, values.std):
            yield Fault.in_code(
                "overwritten",
                "warning",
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
        yield Fault.in_code(
            "overwritten",
            "warning",
            name,
            f"Weights were loaded at {printable(lost[name].site)}, and then wiped at "
            f"{printable(writes[name].site)}.",
            "Initialize the model first and load it afterwards, or initialize only the new layers.",
            f"That lost {some(lost)}.",
        ).about(lost)


def zero_buffers(trace: Trace) -> Iterator[Fault]:
    if names := trace.zero_buffers:
        yield Fault.in_code(
            "uninitialized",
            "warning",
            names[0],
            f"The model relies on {some(names)}, in which there are only zeros.",
            "Compute such buffers again after loading.",
            "That is how to_empty leaves a buffer that no checkpoint fills.",
        ).about(names)


def unregistered(trace: Trace) -> Iterator[Fault]:
    if names := trace.unregistered:
        yield Fault.in_code(
            "unregistered",
            "warning",
            names[0],
            f"Only a plain attribute, list or dict holds {some(names)}.",
            "Use nn.Parameter, nn.ModuleList, nn.ModuleDict or nn.ParameterList.",
            "What model.parameters() leaves out is not trained, saved or checked.",
        ).about(names)


def mishaps(trace: Trace, broken: bool) -> Iterator[Fault]:
    """`broken` says that the passes have an error, which a lost initializer then explains."""
    written = {name: p.written for name, p in trace.parameters.items() if p.written}
    found = {name: write.mishap for name, write in written.items() if write.mishap}
    missed = [n for n, x in found.items() if x.kind == "missed" and not written[n].learned]
    if missed:
        mishap, frozen = found[missed[0]], not trace.parameters[missed[0]].trainable
        yield Fault.in_code(
            "not_loaded",
            "error" if frozen or not any(x.learned for x in written.values()) else "warning",
            missed[0],
            f"load_state_dict at {printable(mishap.site)} skipped {some(missed)}, since the "
            f"checkpoint has other names, such as {named(mishap.other)}.",
            "Rename its keys, and look at the missing keys that strict=False returns.",
            f"They stay {'frozen ' if frozen else ''}as they were drawn.",
        ).about(missed)
    if copied := [name for name, mishap in found.items() if mishap.kind == "copy"]:
        yield Fault.in_code(
            "initialized_copy",
            "error" if broken else "warning",
            copied[0],
            f"The values set at {printable(found[copied[0]].site)} went to a tensor that is only "
            f"computed from {some(copied)}.",
            "Write to the parameter itself, before any weight norm or other parametrization.",
            "The parameters keep the values that they had.",
        ).about(copied)
    for name, mishap in found.items():
        if mishap.kind == "split":
            at = f" at {printable(mishap.site)}" if mishap.site else ""
            yield Fault.in_code(
                "untied",
                "warning",
                name,
                f"{named(name)} was tied to {named(mishap.other)}{at}, and they are two tensors "
                "now.",
                "Tie them again after to_empty, a load, or whatever replaced one of them.",
            )


def frozen_at_random(trace: Trace, provenance: Provenance) -> Iterator[Fault]:
    """Weights that the outputs rest on, and that neither a load nor training will ever set."""
    parameters = trace.parameters
    learning = trace.copies_of(name for name, p in parameters.items() if p.trainable)

    def is_random(name: str) -> bool:
        parameter, values = parameters[name], trace.values(name)
        if write := parameter.written:
            # One that no initializer wrote to was made that way on purpose, as random features are.
            untouched = not (write.mishap or write.by_loader)
            return write.origin == "drawn" and untouched and parameter.updates > 0
        return trace.real and not values.constant and not provenance.may_be_trained(name)

    frozen = [name for name in trace.at_work if name not in learning and is_random(name)]
    if frozen and learning:
        yield Fault.in_code(
            "not_loaded",
            "warning",
            frozen[0],
            f"Nothing has loaded {some(frozen)}, and nothing will train them.",
            "Load their weights, or let them learn, unless they are meant to stay random.",
        ).about(frozen)


IN_BUILD = (overwritten, wiped, zero_buffers, unregistered)
