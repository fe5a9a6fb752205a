"""The commands as functions, with flags as keywords.

Each result's `to_dict()` is the command's JSON, and bad input raises InputError. The engine is
imported on first use, so that `import initx` costs nothing.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import os
    from collections.abc import Callable, Iterable, Sequence

    from .engine.arrays import Array
    from .engine.checkpoints.inspection import Inspection
    from .engine.frameworks.defaults import Defaults
    from .engine.frameworks.description import Description
    from .engine.results.check import Check
    from .engine.results.diff import Diff
    from .engine.results.followed import Followed
    from .engine.results.loading import Result
    from .engine.results.race import Race
    from .engine.results.report import Report
    from .engine.results.scaling import CoordinateCheck
    from .engine.results.tuning import Tuning
    from .engine.simulation.layer_histograms import LayerHistograms

    Schemes = str | Sequence[str] | None
    Start = str | Callable[[Any], object]
    Shape = str | Sequence[int]


def propagate(init: Schemes = None, **options: Any) -> Report:
    """Send a batch through a network and back: `propagate(["he"], depth=50).ok`."""
    from .engine.experiments.examples import experiment_from
    from .engine.simulation.propagate import annotated, propagate

    experiment = experiment_from(init, **options)
    return annotated(propagate(experiment), experiment)


def train(
    init: Schemes = None,
    *,
    task: str | None = None,
    steps: int | None = None,
    optimizer: str | Sequence[str] | None = None,
    lr: float | Sequence[float] | None = None,
    classes: int | None = None,
    labels: Any = None,
    **options: Any,
) -> Race:
    """Train each scheme briefly: `train("mirrored").ok`. Takes the options of `propagate`.

    `labels` goes with `input`, and is a file, an array or a list.
    """
    from .engine.notation.labels import read_together
    from .engine.training.race import race
    from .engine.training.rules import RaceRules

    options["input"], labels = read_together(options.get("input"), labels)
    rules = RaceRules.parse(steps, optimizer, lr, classes, labels, task)
    return race(rules.experiment(init, **options), rules)


def histogram(
    init: Schemes = None,
    *,
    layer: int | None = None,
    of: str = "activation",
    bins: int = 64,
    **options: Any,
) -> LayerHistograms:
    """One tensor's values at one layer, by default the last. Takes the options of `propagate`."""
    from .engine.experiments.examples import experiment_from
    from .engine.simulation.layer_histograms import layer_histograms

    return layer_histograms(experiment_from(init, **options), layer, of, bins)


def tune(init: Schemes = None, *, train: bool = False, **options: Any) -> Tuning:
    """Settings that are confirmed to keep the network stable. Takes the options of `propagate`.

    With `train` they are confirmed to train as well, and it takes the options of `train`.
    """
    from .engine.experiments.examples import experiment_from
    from .engine.notation.labels import read_together
    from .engine.training.rules import OPTIONS, RaceRules
    from .engine.tuning.tune import tune

    options["input"], options["labels"] = read_together(options.get("input"), options.get("labels"))
    rules = RaceRules.if_wanted(train, **{name: options.pop(name, None) for name in OPTIONS})
    return tune(experiment_from(init, **options), rules=rules)


def describe(
    scheme: str,
    shape: Shape,
    *,
    layout: str | None = None,
    kind: str | None = None,
    groups: int | None = None,
    stride: int | Shape | None = None,
) -> Description:
    """A scheme's fans, std and bounds on a kernel, and the code that draws it."""
    from .engine.frameworks.description import describe

    return describe(scheme, shape, layout=layout, kind=kind, groups=groups, stride=stride)


def sample(scheme: str, shape: Shape, seed: int = 1, *, layout: str | None = None) -> Array:
    """A float64 array of this shape, drawn by the scheme."""
    from .engine.frameworks.description import sample

    return sample(scheme, shape, seed=seed, layout=layout)


def defaults(kind: str, inputs: int, outputs: int, **options: Any) -> Defaults:
    """What each framework gives a fresh layer. `inputs` and `outputs` are `--in` and `--out`."""
    from .engine.frameworks.defaults import defaults

    return defaults(kind, inputs, outputs, **options)


def check(
    model: Any,
    inputs: Any = None,
    *,
    data: Iterable[Any] | None = None,
    loss: Callable[..., Any] | None = None,
    optimizer: Any = None,
    input_shape: Shape | None = None,
    vocabulary: int | None = None,
    input: str | os.PathLike[str] | None = None,
    batch: int | None = None,
    seed: int = 1,
    mode: str = "train",
    device: Any = None,
    fix: bool = True,
    steps: int | None = None,
    strict: bool = False,
    keep: str | Sequence[str] = (),
    fresh: str | Sequence[str] = (),
    race: bool = False,
    init: Start | Sequence[Start] = (),
    ignore: str | Sequence[str] = (),
    init_with: Start | None = None,
    no_pass: bool = False,
) -> Check:
    """Diagnose a PyTorch, Keras, Flax or Equinox model: `assert report.ok, report`.

    `inputs` is a tensor, a tuple of arguments or a dict of keywords. `model` may also be a function
    without arguments that returns a model or (model, inputs); then each finding names a line.

    `data` is any iterable of batches. With `loss(outputs, targets)`, a batch is (inputs, targets).
    Copies of the model then train with `optimizer` on fresh batches, and are judged on others.
    With `race` they do so from several starts, which `init` may name.

    A PyTorch model on the meta device gets its values from `init_with`, or from its usual method.
    """
    from .engine.check.check import check

    return check(
        model,
        inputs,
        data=data,
        loss=loss,
        optimizer=optimizer,
        input_shape=input_shape,
        vocabulary=vocabulary,
        input=input,
        batch=batch,
        seed=seed,
        mode=mode,
        device=device,
        fix=fix,
        steps=steps,
        init_with=init_with,
        no_pass=no_pass,
        strict=strict,
        keep=keep,
        fresh=fresh,
        race=race,
        init=init,
        ignore=ignore,
    )


def run(
    arguments: Sequence[str | os.PathLike[str]],
    *,
    steps: int | None = None,
    seed: int = 1,
    fix: bool = True,
    strict: bool = False,
    keep: str | Sequence[str] = (),
    fresh: str | Sequence[str] = (),
    race: bool = False,
    init: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
) -> Followed:
    """Diagnose an unmodified training script: `run(["train.py", "--lr", "0.1"]).ok`.

    It runs in a process of its own, and is ended after `steps` updates, which are 20 by default,
    and 400 in a race.
    """
    from .engine.capture.run import run

    return run(
        arguments,
        steps=steps,
        seed=seed,
        fix=fix,
        strict=strict,
        keep=keep,
        fresh=fresh,
        race=race,
        init=init,
        ignore=ignore,
    )


def scale(
    build: Callable[..., Any] | None = None,
    *,
    widths: Sequence[int] | str | None = None,
    steps: int | None = None,
    optimizer: str | None = None,
    lr: float | None = None,
    **options: Any,
) -> CoordinateCheck:
    """Will it still work when it is wider? `assert result.ok, result`.

    `build(width)` returns (model, inputs) or (model, inputs, optimizer). Without it, this takes the
    options of `train` and `parametrization`, which is "standard" or "mup".
    """
    from .engine.scale.scale import scale

    return scale(build, widths=widths, steps=steps, optimizer=optimizer, lr=lr, **options)


def inspect(
    path: str | os.PathLike[str], *, expect: Sequence[str] = (), layout: str | None = None
) -> Inspection:
    """Audit the tensors of a checkpoint. Without `layout`, a format that has its own decides."""
    from .engine.checkpoints.inspection import inspect

    return inspect(path, expect=expect, layout=layout)


def diff(
    a: Any,
    b: Any,
    *,
    input_shape: Shape | None = None,
    vocabulary: int | None = None,
    input: str | os.PathLike[str] | None = None,
    seed: int = 1,
    fix: bool = True,
    strict: bool = False,
    fresh: str | Sequence[str] = (),
    init_with: Start | None = None,
) -> Diff:
    """Does `b` start as `a` does? `assert result.ok, result`. It changes neither.

    Each is a model of any framework, (model, inputs), a function that returns either, a target
    such as "model.py:build", the path of a checkpoint, or a result of `check` or `run` or its path.
    """
    from .engine.diff.diff import diff

    return diff(
        a,
        b,
        input_shape=input_shape,
        vocabulary=vocabulary,
        input=input,
        seed=seed,
        fix=fix,
        strict=strict,
        fresh=fresh,
        init_with=init_with,
    )


def load(path: str | os.PathLike[str]) -> Result:
    """The result that a command's JSON describes. A model's opens without its framework."""
    from .engine.results.loading import load

    return load(path)
