"""The flags that describe a simulated network, and those that describe a race."""

from typing import Annotated, Any

from ..engine.experiments.examples import LESSONS
from ..engine.experiments.options import OPTIONS
from .options import FlagGroup, option, scheme_names

_Init = Annotated[
    list[str] | None,
    option(
        "--init",
        "SCHEME",
        "A scheme, such as he_normal or normal:std=0.01. Repeat it to compare.",
        scheme_names,
    ),
]
_Last = Annotated[str | None, option("--last", "N", "Use only the last N of the --init schemes.")]
_Example = Annotated[
    str | None,
    option(
        "--example", "NAME", f"Start from a ready-made experiment: {', '.join(LESSONS)}.", LESSONS
    ),
]
_NETWORK = {
    name: (Annotated[str | None, option(own.flag, own.metavar, own.help, own.choices)], None)
    for name, own in OPTIONS.items()
}
ExperimentFlags = Annotated[
    dict[str, Any],
    FlagGroup(dict, init=(_Init, None), last=(_Last, None), **_NETWORK, example=(_Example, None)),
]

_Task = Annotated[
    str | None,
    option(
        "--task",
        "NAME",
        "clusters (default), or spiral: 600 steps of SGD at 0.03, with 10 layers of 32 units.",
        ("clusters", "spiral"),
    ),
]
_Steps = Annotated[str | None, option("--steps", "N", "Optimizer steps: 200.")]
_Optimizers = Annotated[
    list[str] | None,
    option("--optimizer", "NAME", "adam or sgd; by default both.", ("adam", "sgd")),
]
_Rates = Annotated[
    list[str] | None,
    option(
        "--lr",
        "X",
        "A learning rate; repeat it to try several. Default: Adam at 1e-4, 1e-3 and 3e-3, and SGD "
        "at 1e-3 and 1e-2.",
    ),
]
Classes = Annotated[str | None, option("--classes", "N", "Classes of the built-in task: 10.")]
LabelsFile = Annotated[
    str | None, option("--labels", "FILE", "Each row's class: .npy, .npz, CSV or FILE:COLUMN.")
]
RaceFlags = Annotated[
    dict[str, Any],
    FlagGroup(
        dict,
        task=(_Task, None),
        steps=(_Steps, None),
        optimizer=(_Optimizers, None),
        lr=(_Rates, None),
        classes=(Classes, None),
        labels=(LabelsFile, None),
    ),
]
