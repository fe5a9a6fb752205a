"""Holds `initx check` against the models of timm and transformers, as those libraries start them.

    python scripts/survey_libraries.py sound|planted tuned|held_out [MODEL ...]

A model is left out if its library cannot build it at a small size, or cannot run it there.
"""

import sys
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence

import torch
from models import faults, libraries
from survey_check import alarms, brief, call, loss_of

import initx

EVERY = 4
"""Faults are planted in one model of so many."""


def runnable(names: Sequence[str]) -> Iterator[tuple[str, libraries.Built]]:
    builds = libraries.builds()
    for name in names:
        torch.manual_seed(0)
        try:
            model, inputs = builds[name]()
            with torch.no_grad():
                finite = loss_of(call(model.train(), inputs)).isfinite()
        except Exception as error:
            print(f"{name:42} left out: {type(error).__name__}", flush=True)
            continue
        if not finite:
            print(f"{name:42} left out: its own loss is not finite", flush=True)
            continue
        yield name, (model, inputs)


def sound(names: Sequence[str]) -> None:
    tally = Counter[str]()
    for name, built in runnable(names):
        try:
            report = initx.check(*built, fix=False)
            worst, said = alarms(report)[0].severity if alarms(report) else "none", brief(report)
        except initx.InputError as error:
            worst, said = "refused", str(error)
        tally.update([worst, name.partition("/")[0]])
        print(f"{name:42} {said}", flush=True)
    print(f"sound: {dict(tally)}")


def planted(names: Sequence[str]) -> None:
    """Whether an alarm names a parameter that the fault changed, or its module."""
    tally = Counter[str]()
    for name, (model, inputs) in runnable(names[::EVERY]):
        start = {key: value.clone() for key, value in model.state_dict().items()}
        for fault in ("one_layer_x100", "one_constant", "zero_norm_scales"):
            model.load_state_dict(start)
            if culprits := faults.FAULTS[fault](model):
                report = initx.check(model, inputs, fix=False)
                places = {*culprits, *(culprit.rpartition(".")[0] for culprit in culprits)}
                named = any(finding.name in places for finding in alarms(report))
                tally.update({fault: 1, f"{fault} named": named})
                if not named:
                    print(f"{name:42} {fault} in {culprits[0]}: {brief(report)}", flush=True)
    print(f"planted: {dict(tally)}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    section, part, *chosen = sys.argv[1:]
    every = [x for x in libraries.builds() if libraries.held_out(x) == (part == "held_out")]
    {"sound": sound, "planted": planted}[section](chosen or every)
