"""Holds the race and its advice against PyTorch. Name sections to run only those.

    python scripts/survey_training.py [reference] [advice]

`reference` compares accuracies with those of the same race in PyTorch, kept in tests/reference.
`advice` runs `tune --train`, and trains the code that it prints in PyTorch, on data of its own.
"""

import json
import sys
from pathlib import Path
from statistics import median
from typing import Any

import peers
import torch

import initx

REFERENCE = Path(__file__).parents[1] / "tests" / "reference" / "training.json"
SLACK = 0.1  # PyTorch's random streams are not numpy's
NETWORKS = (
    ("relu", 50, 64),
    ("tanh", 100, 64),
    ("relu", 30, 128),
    ("relu", 100, 33),
    ("tanh", 50, 32),
    ("gelu", 50, 64),
)


def reference() -> bool:
    agrees = True
    for row in json.loads(REFERENCE.read_text()):
        options = {key: row[key] for key in ("init", "activation", "depth", "width")}
        seeds = [initx.train(**options, seed=seed).trainings[0] for seed in (1, 2, 3)]
        cells = []
        for name in ("adam", "sgd"):
            ours, theirs = median(seed.best(name).accuracy for seed in seeds), row[name]
            inside = theirs["low"] - SLACK <= ours <= theirs["high"] + SLACK
            agrees &= inside
            spread = "{median:.2f} ({low:.2f} to {high:.2f})".format_map(theirs)
            cells.append(f"{name} {ours:.2f} against {spread}{'' if inside else ' OUTSIDE'}")
        print(*options.values(), *cells, sep="  ", flush=True)
    return agrees


def advice() -> bool:
    trains = True
    for activation, depth, width in NETWORKS:
        network = {"activation": activation, "depth": depth, "width": width}
        tuning = initx.tune(train=True, norm="none", residual="none", **network)

        def fill(weight: Any, code: str = tuning.code["torch"]) -> None:
            exec(code, {"torch": torch, "weight": weight})

        f = getattr(torch.nn.functional, activation)
        accuracy = max(peers.race_with_torch(depth, width, f, fill)())
        trains &= accuracy >= 0.95
        print(*network.values(), tuning.scheme, f"{accuracy:.3f} in PyTorch", sep="  ", flush=True)
    return trains


if __name__ == "__main__":
    torch.set_num_threads(1)
    sections = {"reference": reference, "advice": advice}
    results = [sections[name]() for name in sys.argv[1:] or sections]
    sys.exit(not all(results))
