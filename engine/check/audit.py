"""`check --no-pass`: a model's values and how they were written, without a signal."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..checkpoints.faults import faults
from ..models.adapter import ModelListing
from ..models.target import Built
from ..results.check import Check
from ..results.findings import by_severity
from ..results.run import FIGURES, PREDICTED, Run
from ..results.starts import Watch
from .faults import code, parameters
from .ignoring import Ignored
from .placing import folded, with_line
from .wishes import Wishes


class Audit:
    def __init__(
        self,
        listing: ModelListing,
        given: Built,
        settings: dict[str, Any],
        wishes: Wishes,
        *notes: str,
    ) -> None:
        self._listing, self._wishes, self._notes = listing, wishes, (*given.notes, *notes)
        self._trace = replace(listing.unrun().knowing(written=given.writes), gaps=given.gaps)
        self._settings = settings | {"framework": listing.framework}

    def checked(self, watch: Watch) -> Check:
        """Without a pass, a tensor's name tells its role, as it does to `inspect`."""
        trace, wishes = self._trace, self._wishes
        stored = [x for x in self._listing.tensors if x.name in trace.parameters]
        by_role = faults(stored, [trace.parameters[x.name].tensor for x in stored], {})
        written = (
            *parameters.raw_memory(trace),
            *code.overwritten(trace),
            *code.mishaps(trace, False),
        )
        found = [*(x.finding for x in written), *(x for x in by_role if x.code != "uninitialized")]
        placed = (with_line(x, trace.parameters.get(x.name or "")) for x in found)
        findings = by_severity(folded(by_severity(map(Ignored.parse(wishes.ignore).noted, placed))))
        figures = {key: np.full(1, np.nan) for key in (*FIGURES, *PREDICTED)}
        label, note = self._settings["target"], "no signal was passed"
        run = Run(
            label, None, wishes.seed, trace.dtype, figures, findings, {}, note, names=("input",)
        )
        experiment = self._settings | wishes.settings | {"dtype": trace.dtype, "depth": 0}
        rows = tuple(
            parameter.to_dict()
            | {"layer": None, "trained": parameter.tensor.trained, "peers": None}
            for parameter in trace.parameters.values()
        )
        return Check(
            experiment | dict.fromkeys(("loss", "input_shape", "input_dtype")),
            (run,),
            self._notes,
            rows,
            dict.fromkeys(("value", "cross_entropy", "classes", "estimated")),
            modules=dict(trace.classes),
            unwritten=dict(trace.gaps),
        )
