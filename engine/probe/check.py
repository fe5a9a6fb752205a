"""`check`: measures a user's model, judges it, and looks for a fix."""

import itertools
import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from ..experiments.options import OPTIONS
from ..notation import syntax
from ..notation.data import Data
from ..numbers import finite
from ..results.check import Check
from .adapter import Setup, subject_of
from .examination import examine
from .repair.search import find_fix
from .target import Target, built
from .trace import Trace

_read_mode = syntax.choice("train", "eval", training="train", evaluation="eval")


def check(
    model: object,
    inputs: object = None,
    *,
    input: object = None,
    seed: object = 1,
    mode: object = "train",
    fix: bool = True,
    histograms: bool = False,
    progress: Callable[[float], None] = lambda share: None,
    **options: object,
) -> Check:
    """`model` may be a Target, which is built under the seed. `options` are those of `Setup`."""
    data = None if input is None else Data.read(input)
    start: int = OPTIONS["seed"].read(seed, "seed")
    setup = Setup(data=data, seed=start, mode=_read_mode(mode, "mode"), **options)
    label = model.text if isinstance(model, Target) else type(model).__name__
    with (
        built(model, start) if isinstance(model, Target) else nullcontext((model, inputs)) as given
    ):
        subject = subject_of(*given, setup)
        trace = subject.trace(start, histograms=histograms)
        examination, found, tries = examine(trace), None, itertools.count(1)
        if fix and not examination.ok:
            # The number of tries is not known ahead, so each covers a share of what is left.
            found = find_fix(subject, start, examination, lambda: progress(1 - 0.6 ** next(tries)))
    experiment = {
        "target": label,
        **subject.settings,
        "input": data and data.path,
        "seed": start,
        "mode": setup.mode,
        "dtype": trace.dtype,
        "depth": len(trace.layers) - 1,
        "loss": "random" if trace.loss is None else "model",
    }
    runs, notes = (examination.run(label, start),), (*subject.notes, *_notes(trace))
    return Check(experiment, runs, notes, _parameters(trace), _loss(trace), found)


def _notes(trace: Trace) -> list[str]:
    variation = trace.layers[0].figures["input_variation"]
    if math.isnan(variation) or variation == 0:
        return ["The batch has no two different examples, so input collapse cannot show."]
    return []


def _parameters(trace: Trace) -> tuple[dict[str, Any], ...]:
    layers = {name: layer.index for name, (layer, _) in trace.first_uses().items()}
    return tuple(
        parameter.tensor.to_dict()
        | {
            "layer": layers.get(name),
            "trainable": parameter.trainable,
            "gradient_std": finite(parameter.gradient.std) if parameter.gradient else None,
        }
        for name, parameter in trace.parameters.items()
    )


def _loss(trace: Trace) -> dict[str, Any]:
    entropy = trace.cross_entropy
    return {
        "value": finite(trace.loss),
        "cross_entropy": entropy and finite(entropy.value),
        "classes": entropy and entropy.classes,
        "estimated": entropy and entropy.estimated,
    }
