"""The page of `scale`."""

from ..results.scaling import JUDGED, CoordinateCheck
from .page import CHART, GAP, Page, Table, Text, findings, notes

SLOPES = (
    "Each figure is a slope against the width: 0 holds steady, and +1 doubles when the width does."
)


def of_widths(result: CoordinateCheck) -> Page:
    yield from (Text(result.summary), *notes(result.notes), GAP, CHART)
    yield from (slope_table(result), Text(SLOPES), GAP)
    yield from (Text(result.verdict), *findings(result.findings))


def slope_table(result: CoordinateCheck) -> Table:
    heading = ["layer", "kind", *(key.replace("_", " ") for key in JUDGED), ""]
    rows = [
        [fold.title, fold.layers[0].kind, *map(fold.signed, JUDGED), fold.remark]
        for fold in result.folds
    ]
    return Table([heading, *rows], right=(2, 3, 4))
