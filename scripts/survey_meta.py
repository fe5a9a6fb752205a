"""Holds `check` on the meta device against the same weights held whole, for transformers' models.

    python scripts/survey_meta.py [MODEL ...]

Each is small, and is given no more room than its largest block takes.
"""

import copy
import sys
import warnings
from collections import Counter

import numpy as np
import torch
from models import libraries
from survey_libraries import runnable

import initx
from initx.engine.models.pytorch.meta import starting


def outcome(ordinary, inputs) -> tuple[str, object]:
    with torch.device("meta"):
        model = type(ordinary)(copy.deepcopy(ordinary.config))
    try:
        streamed = initx.check(model, inputs, fix=False)
    except initx.InputError as error:
        return "refused", error
    model.to_empty(device="cpu").tie_weights()
    for tensor in filter(torch.is_floating_point, (*model.parameters(), *model.buffers())):
        tensor.data.fill_(torch.nan)
    torch.manual_seed(1)
    model.initialize_weights()
    lost = {n for n, x in (*model.named_parameters(), *model.named_buffers()) if x.isnan().any()}
    if lost or streamed.unwritten:
        others = lost ^ streamed.unwritten.keys()
        return "other gaps" if others else "the same gaps", sorted(others or lost)[:2]
    ours, theirs = streamed.runs[0], initx.check(model, inputs, fix=False).runs[0]
    same = ours.names == theirs.names and all(
        np.allclose(ours.figures[key], x, rtol=1e-4, atol=0, equal_nan=True)
        for key, x in theirs.figures.items()
    )
    told = [
        {(x.code, x.name) for x in run.findings if x.severity != "note"} for run in (ours, theirs)
    ]
    if not same:
        return "other figures", ""
    return ("other alarms", told[0] ^ told[1]) if told[0] != told[1] else ("same", "")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    starting._ROOM, tally = 0, Counter[str]()
    names = sys.argv[1:] or [name for name in libraries.builds() if name.startswith("transformers")]
    for name, built in runnable(names):
        kind, details = outcome(*built)
        tally[kind] += 1
        print(f"{name:42} {kind} {details}", flush=True)
    print(dict(tally))
