"""Saving a result, and reopening one. It can be changed if its experiment can be rebuilt."""

import itertools
import os
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...engine.errors import InputError, quoted
from ...engine.experiments.experiment import Experiment
from ...engine.experiments.options import MAX_COMPARED, MAX_DEPTH, OPTIONS
from ...engine.notation import syntax
from ...engine.results.check import Check
from ...engine.results.formats import typed
from ...engine.results.histogram import Histogram, read_tensor
from ...engine.results.loading import Document, Result
from ...engine.results.report import Report, summary_of
from ...engine.results.run import Run
from ...engine.results.scaling import CoordinateCheck
from ...engine.results.tuning import Tuning
from ...engine.schemes.scheme import Scheme
from .comparison import Comparison, Row, alone, blank_run
from .view import View

_DAMAGE = LookupError, TypeError, ValueError, AttributeError, ArithmeticError


def save(content: bytes, suffix: str) -> Path:
    """To a new file in the working folder. It leaves no half of one behind."""
    stem = time.strftime("initx-%Y%m%d-%H%M%S")
    names = (stem + (f"-{n}" if n > 1 else "") + suffix for n in itertools.count(1))
    path = next(Path(name) for name in names if not os.path.lexists(name))
    try:
        file = path.open("xb")
        try:
            with file:
                file.write(content)
        except OSError:
            path.unlink()
            raise
    except OSError as error:
        raise InputError(f"cannot save {path}: {error.strerror}") from None
    return path.absolute()


def reopened(result: Result) -> tuple[Comparison, View]:
    """What the explorer shows of a result, and where it looks first."""
    if isinstance(result, CoordinateCheck):
        return Comparison(None, (), result.notes, scaled=result), View(figures=("size", "update"))
    if isinstance(result, Check):
        if not result.runs[0].depth:
            raise InputError("a result of --no-pass has no layers to explore")
        return _read_only(result), View(tensor="weight")
    if isinstance(result, Report):
        recommends = isinstance(result, Tuning) and result.ok
        return _simulation(result), View(selected=len(result.runs) - 1 if recommends else 0)
    if not isinstance(result, Document) or result.command != "histogram":
        raise InputError(
            f"a result of {quoted(result.command)} has no layers to explore; the explorer opens "
            "those of propagate, histogram, tune, train, check, run and scale"
        )
    try:
        return _histograms(result.stored)
    except _DAMAGE:
        raise InputError("this result of 'histogram' is damaged") from None


def _simulation(report: Report) -> Comparison:
    try:
        experiment = _rebuilt(report.experiment)
        sources, runs = [alone(experiment, s) for s in experiment.schemes], list(report.runs)
        if isinstance(report, Tuning) and report.scheme:
            scheme = Scheme.parse(report.scheme)
            sources.append(alone(experiment, scheme).changed(**report.changes))
            experiment = experiment.comparing([*experiment.schemes, scheme])
            runs[-1] = _labelled(runs[-1], report.changes)
        if len(sources) != len(runs) or runs[0].depth != experiment.network.depth:
            raise InputError("its runs are not those of its settings")
    except _DAMAGE as error:
        reason = error if isinstance(error, InputError) else "its settings are damaged"
        return _read_only(report, f"This result is read-only: {reason}.")
    rows = tuple(map(Row.showing, range(len(runs)), runs, sources))
    if len(rows) > MAX_COMPARED:
        note = f"This result is read-only: the explorer changes up to {MAX_COMPARED} schemes."
        return Comparison(None, rows, (*report.notes, note), report)
    return Comparison(experiment, rows, report.notes, report)


def _rebuilt(settings: Mapping[str, Any]) -> Experiment:
    """Raises InputError unless it is the same experiment here as where it was saved."""
    experiment = Experiment.from_dict(settings)
    rebuilt = experiment.to_dict()
    if settings.get("input") and any(rebuilt[k] != settings.get(k) for k in ("kernel", "batch")):
        raise InputError(f"{quoted(settings['input'])} has changed its shape since")
    return experiment


def _labelled(run: Run, changes: Mapping[str, str]) -> Run:
    """A recommendation that was run on another network says so in its name."""
    flags = [f"{OPTIONS[name].flag} {value}" for name, value in changes.items()]
    return replace(run, scheme=" ".join([run.scheme, *flags]))


def _read_only(report: Report, *notes: str) -> Comparison:
    rows = tuple(Row(slot, None, run) for slot, run in enumerate(report.runs))
    return Comparison(None, rows, (*report.notes, *notes), report)


def _histograms(stored: Mapping[str, Any]) -> tuple[Comparison, View]:
    """A document of `histogram` has no runs, so its experiment is simulated if it can be."""
    settings = stored["experiment"]
    depth = syntax.whole(1, MAX_DEPTH)(settings["depth"], "depth")
    layer, tensor = (
        syntax.whole(0, depth)(stored["layer"], "layer"),
        read_tensor(stored["of"], "of"),
    )
    try:
        return Comparison.of(_rebuilt(settings)), View(layer=layer, tensor=tensor)
    except InputError as error:
        note = f"This result is read-only, and holds one layer's histograms: {error}."

    def run(saved: Mapping[str, Any]) -> Run:
        ends = {"low": saved["edges"][0], "high": saved["edges"][-1]}
        blank = blank_run(typed(saved["scheme"], str), 0, typed(settings["dtype"], str), depth)
        return replace(
            blank, trials=1, histograms={(tensor, layer): Histogram.from_dict(ends | {**saved})}
        )

    summary_of(settings)  # it reads every setting, so any that is missing shows here
    first, *others = map(run, stored["histograms"])
    return _read_only(Report(settings, (first, *others)), note), View(layer=layer, tensor=tensor)
