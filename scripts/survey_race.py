"""Holds `initx check --race` against training, on the random networks of `models/zoo.py`.

    python scripts/survey_race.py tuned|held_out [PART PARTS]

The race gets the training images in 40 batches and the loss, and no optimizer. The zoo's own
training then judges each fix, on images that the race has not seen. It needs scikit-learn.
"""

import json
import sys
from collections import Counter
from collections.abc import Sequence

import torch
from models import zoo
from survey_zoo import accuracies

import initx

SEEDS = {"tuned": [*range(200), *range(750, 1000)], "held_out": range(450, 750)}
MENDED = WORSE = 0.05


def raced(case: zoo.Case, **options: object):
    x, y = (part[: -zoo.HELD_OUT] for part in case.data())
    data = [(x[at : at + zoo.BATCH], y[at : at + zoo.BATCH]) for at in range(0, 1280, zoo.BATCH)]
    loss = torch.nn.functional.cross_entropy
    return initx.check(case.build(), data=data, loss=loss, race=True, **options)


def accuracy_after(case: zoo.Case, code: str) -> float:
    model = case.build()
    torch.manual_seed(case.seed + 1000)  # not a draw that the race has seen
    exec(code, {"model": model})
    return zoo.train(model, case.data())["accuracy"]


def survey(seeds: Sequence[int]) -> None:
    known, tally = accuracies(), Counter[str]()
    for seed in seeds:
        before, reference = known[seed]
        if (kind := zoo.label(before, reference)) not in ("harmed", "fine"):
            continue
        report = raced(case := zoo.draw(seed))
        code = report.fix and report.fix.code
        after = accuracy_after(case, code) if code else before
        counts = {
            "": True,
            " with an error": not report.ok,
            " with a fix": code,
            " mended": kind == "harmed" and round(reference - after, 6) <= MENDED,
            " made worse": round(before - after, 6) > WORSE,
        }
        tally.update(kind + what for what, holds in counts.items() if holds)
        errors = [x.code for x in report.runs[0].findings if x.severity == "error"]
        losses = {x.name: x.loss and round(x.loss, 2) for x in report.race.starts}
        print(
            json.dumps([seed, kind, before, after, reference, errors, losses, str(case)]),
            flush=True,
        )
    print(*(f"{count} {what}" for what, count in sorted(tally.items())), sep="\n")


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    part, parts = map(int, sys.argv[2:] or (0, 1))
    survey(SEEDS[sys.argv[1]][part::parts])
