"""Starts that often train badly, though norms, bounds or skip connections hide them in a pass."""

from collections.abc import Iterator

from ...diagnosis.anatomy import Anatomy
from ...diagnosis.decades import ERROR_DECADES, FAR_DECADES
from ...diagnosis.suspects import off_centre
from ...models.provenance import Provenance
from ...models.trace import Trace
from ...numbers import decades, short
from ...results.findings import Cause
from .fault import Fault

_TINY_DECADES = 1.25
"""A std of 0.02 is less far below what is needed, at any width from 16."""


def hidden_faults(
    trace: Trace, anatomy: Anatomy, provenance: Provenance, unscaled_input: Cause | None
) -> Iterator[Fault]:
    """Each is about most of the matrices, or about what the first of them is given."""
    layers = ((i, layer) for i, layer in enumerate(anatomy.layers) if not layer.trained)
    found = [(i, matrix) for i, layer in layers for matrix in layer.matrices if matrix.gain]

    def fault(code: str, severity: str, layer: int, effect: str, cause: Cause) -> Fault:
        return Fault(anatomy.finding(code, severity, layer, effect, cause))

    if unscaled_input and found:
        layer, matrix = found[0]
        seen = trace.layers[layer].seen_rms
        if min(decades(seen, 1), decades(seen * matrix.gain, 1)) > FAR_DECADES:
            effect = f"It reaches {anatomy.where(layer)} with a size of {short(seen)}."
            yield fault("unscaled_input", "warning", layer, effect, unscaled_input)

    shifted = [(i, matrix) for i, matrix in found if matrix.off_centre and matrix.std]
    inner = [(i, matrix) for i, matrix in found if anatomy.layers[i].place != "head"]
    tiny = [(i, matrix) for i, matrix in inner if matrix.mismatch < -_TINY_DECADES]
    # Training gives weights a mean too, so any sign of it counts here.
    if 2 * len(shifted) > anatomy.depth > 1 and shifted[0][1].name not in provenance.protected:
        effect = f"In {len(shifted)} of {anatomy.depth} matrices all units start out much alike."
        yield fault("off_centre", "warning", shifted[0][0], effect, off_centre(shifted[0][1]))
    elif 2 * len(tiny) > len(inner) > 1:
        layer, matrix = tiny[0]
        cause = Cause(
            f"{len(tiny)} of {len(inner)} matrices are far too small.",
            "Draw them at a std near 1/√fan_in.",
            f"The first is {matrix.label}, with a std of {short(matrix.std)}.",
            matrix.name,
        )
        bare = [matrix.mismatch < -ERROR_DECADES for _, matrix in inner if not matrix.normed]
        if 2 * sum(bare) > len(inner):
            effect = "Each passes next to no gradient to the one before it."
            yield fault("gradient_vanishing", "error", layer, effect, cause)
        else:
            effect = "A step at a usual rate is as large as they are, and so overwrites them."
            yield fault("tiny_weights", "warning", layer, effect, cause)
