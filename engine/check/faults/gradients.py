"""The parameters that get no gradient, and why."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...models.trace import Parameter, Trace
from ...names import some
from ...results.findings import Cause, Finding
from ..likeness import Likeness
from .fault import Fault

_UNUSED = Cause(
    "The backward pass does not reach some parameters.",
    "Look for an unused module, a detach or a no_grad.",
    in_code=True,
)
_CHECKPOINTED = Cause(
    "A reentrant checkpoint passes no gradient when none of its inputs needs one.",
    "Pass use_reentrant=False.",
    in_code=True,
)
_CANCELLED = Cause(
    "The gradient of some parameters is zero but for rounding.",
    "Look for a step that cancels their effect, such as dividing a single chosen weight by its "
    "own sum.",
    in_code=True,
)
_FAINT = Cause(
    "The gradient of the first weights is too small for Adam to move them.",
    "Look for small weights, or for saturated units, after them.",
)
_FLAT = Cause(
    "The gradient of some parameters is exactly zero.",
    "Look for a step function, or for a dead or masked path.",
    in_code=True,
)


def no_gradient(trace: Trace, likeness: Likeness, broken: bool) -> Iterator[Fault]:
    """`broken` says that the passes have an error, which explains any missing gradient."""
    trainable = {n: p for n, p in trace.parameters.items() if p.trainable and p.tensor.values.size}
    if trace.parameters and not trainable:
        cause = Cause(
            f"All {len(trace.parameters):,} parameters are frozen.",
            "Unfreeze those that should learn.",
            blamed=next(iter(trace.parameters)),
            in_code=True,
        )
        yield Fault.of("no_gradient", "error", "Training can change nothing.", cause)
    # Another of a script's passes, or a later one, may reach what this one does not.
    later = {n for n, p in trainable.items() if not p.learns and p.motion and p.motion.pushed}
    trainable = {name: p for name, p in trainable.items() if name not in later}
    learning = [name for name, p in trainable.items() if p.learns and not p.rounding] + list(later)
    spots = {likeness[name].spot for name in learning if name in likeness}
    shapes = {trace.parameters[name].tensor.kernel.shape for name in learning}

    def fault(names: Sequence[str], cause: Cause, severity: str | None = None) -> Fault:
        """It is sound for some of many like matrices to idle, as under LayerDrop or a router.

        Of those that the pass skips, only the shapes are known, and a whole block has several.
        A vector may idle too, such as a token that serves another task, unless the user's
        optimizer holds it.
        """
        matrices = [n for n in names if trainable[n].tensor.matrix or _is_held(trainable[n])]
        odd = [
            name
            for name in matrices
            if (
                likeness[name].spot not in spots
                if name in likeness
                else len(matrices) == 1 or trainable[name].tensor.kernel.shape not in shapes
            )
        ]
        names = list(dict.fromkeys([*odd, *names]))
        effect = f"That holds for {len(names)} of {len(trainable)}: {some(names)}."
        severity = severity or ("warning" if odd else "note")
        return Fault(Finding("no_gradient", severity, None, effect, cause, names[0])).about(
            odd or names
        )

    if unreached := [name for name, parameter in trainable.items() if parameter.gradient is None]:
        cut = [name for name in unreached if name in trace.at_work]
        if cut and trace.severed:
            cut.sort(key=lambda name: not trace.values(name).zero)  # the rest wait for zeros anyway
            yield fault(cut, _CHECKPOINTED, "error")
        elif len(unreached) == len(trainable) and not later:
            yield fault(unreached, _UNUSED, "error")
        else:
            yield fault(unreached, _UNUSED, "warning" if cut else None)
    if not broken and (noise := [name for name, p in trainable.items() if p.rounding]):
        yield fault(noise, _CANCELLED)
    if not broken and (faint := [name for name, p in trainable.items() if p.stuck and p.learns]):
        yield fault(faint, _FAINT, "warning")
    still = [n for n, p in trainable.items() if p.gradient is not None and not p.learns]
    if still and broken:
        yield fault(still, Cause(_FLAT.reason), "note")
        return
    zero = next((layer for layer in trace.layers if layer.zero), None) if learning else None
    if waiting := [name for name in still if zero and not trainable[name].stuck]:
        reason = f"Some parameters get a gradient only once zeros, as in {zero}, have taken a step."
        yield fault(waiting, Cause(reason), "note")
    if stuck := [name for name in still if not zero or trainable[name].stuck]:
        sizes = (layer.figures["activation_rms"] for layer in trace.layers if layer.signal)
        silent = not zero and 0 in sizes  # then the weights have silenced a layer
        severity = "error" if not learning else "warning" if silent else None
        yield fault(stuck, replace(_FLAT, in_code=not silent), severity)


def _is_held(parameter: Parameter) -> bool:
    return bool(parameter.motion and parameter.motion.held)
