"""Holds `initx check` against training, on the random networks and starts of `models/zoo.py`.

    python scripts/survey_zoo.py tuned|held_out
    python scripts/survey_zoo.py label > scripts/models/zoo.csv

`check` gets one batch and no labels. Labelling needs scikit-learn, and half an hour on one core.
"""

import csv
import sys
from collections import Counter
from pathlib import Path

import torch
from models import zoo
from survey_check import alarms, brief

import initx

SEEDS = {"tuned": range(450), "held_out": range(450, 750)}


def label() -> None:
    print("seed,accuracy,reference")
    for seed in range(1000):
        case = zoo.draw(seed)
        accuracy = zoo.train(case.build(), case.data())["accuracy"]
        reference = max(result["accuracy"] for result in zoo.reference(case).values())
        print(f"{seed},{accuracy},{reference}", flush=True)


def accuracies() -> dict[int, tuple[float, float]]:
    """For each seed, that of its start and that of the best standard one."""
    with (Path(__file__).parent / "models" / "zoo.csv").open() as file:
        rows = csv.DictReader(file)
        return {int(x["seed"]): (float(x["accuracy"]), float(x["reference"])) for x in rows}


def survey(seeds: range) -> None:
    known = {seed: zoo.label(*pair) for seed, pair in accuracies().items()}
    tally = Counter[tuple[str, str]]()
    for seed in (seed for seed in seeds if known[seed] in ("harmed", "fine")):
        case = zoo.draw(seed)
        report = initx.check(case.build(), case.inputs(), fix=False)
        worst = alarms(report)[0].severity if alarms(report) else "none"
        tally[known[seed], worst] += 1
        if (known[seed], worst) in (("harmed", "none"), ("fine", "error")):
            print(f"{seed} {known[seed]}: {case}: {brief(report)}", flush=True)
    for kind in ("harmed", "fine"):
        errors, warnings, none = (tally[kind, worst] for worst in ("error", "warning", "none"))
        print(f"{kind}: {errors} errors, {warnings} warnings and {none} without an alarm")


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    if sys.argv[1] == "label":
        label()
    else:
        survey(SEEDS[sys.argv[1]])
