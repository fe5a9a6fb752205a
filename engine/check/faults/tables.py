"""The faults of lookup tables: rows unlike the rest, and one table that drowns another."""

import math
from collections.abc import Collection, Iterator

import numpy as np

from ...models.plan import Draw, Rows
from ...models.provenance import Provenance
from ...models.trace import Layer, Parameter
from ...models.wiring import Wiring
from ...names import named
from ...numbers import factor, short
from ...results.findings import Cause
from ...weights.matching import FEWEST_VALUES
from .fault import Fault

_ROW_GAP = 3.0
"""Between the sizes of two rows that are next in size. Those of one draw lie far closer."""

_DROWNING = 10.0
"""From this ratio of two stds, the smaller term has under 1% of their sum's variance."""
_SMALLEST_STD = 0.005
"""No usual scheme draws a table smaller."""


def loud_rows(wiring: Wiring, provenance: Provenance) -> Iterator[Fault]:
    """A block of rows far larger than the rest of its table, as resizing an embedding leaves."""
    for name, parameter in wiring.trace.parameters.items():
        sizes = np.zeros(0) if parameter.rows is None else parameter.rows
        ordered = np.sort(sizes[sizes > 0])
        if len(ordered) < FEWEST_VALUES or parameter.tensor.kernel.shape[-1] < FEWEST_VALUES:
            continue
        steps = (ordered[1:] / ordered[:-1])[FEWEST_VALUES // 2 :]
        quiet = ordered[: FEWEST_VALUES // 2 + steps.argmax() + 1]
        loud = np.flatnonzero(sizes > quiet[-1])
        if not (steps.max() > _ROW_GAP and loud[-1] - loud[0] == len(loud) - 1):
            continue
        # One row in the middle, such as a first position's, may have grown in training.
        at_end, few = loud[-1] == len(sizes) - 1, len(loud) < len(quiet)
        added = at_end or (few and len(loud) > 1)
        if name in provenance.protected:  # training enlarges the rows that it reaches
            learned = parameter.learned_rows
            added = loud[0] >= learned.stop or (at_end and few and not parameter.written)
        if added:
            size, usual = float(np.median(sizes[loud])), float(np.median(quiet))
            cause = Cause(
                f"Rows {loud[0]} to {loud[-1]} of {named(name)} are "
                f"{factor(math.log10(size / usual))} the size of its other rows.",
                "Start rows that are added to a table like the old ones.",
                blamed=name,
            )
            effect = f"They have a size of {short(size)}, and the others one of {short(usual)}."
            change = Rows(int(loud[0]), int(loud[-1]) + 1)
            yield Fault.of("unlike_peers", "warning", effect, cause, {name: change})


def drowned(wiring: Wiring, trained: Collection[str]) -> Iterator[Fault]:
    """Tokens that are added to far larger positions, or the other way round."""
    for terms in _summed_tables(wiring):
        drawn = {p: size for p, size in terms.items() if size > 0 and p.tensor.name not in trained}
        if len(drawn) < len(terms):  # a table may well start at zero
            continue
        quiet, *_, loud = (p.tensor for p in sorted(drawn, key=drawn.__getitem__))
        ratio = loud.values.std / (quiet.values.std or math.inf)
        if min(ratio, max(drawn.values()) / min(drawn.values())) > _DROWNING:
            odd, usual = (quiet, loud) if quiet.values.std < _SMALLEST_STD else (loud, quiet)
            reason = f"{named(loud.name)} drowns {named(quiet.name)}, to which it is added."
            cause = Cause(reason, "Start both at the same std.", blamed=odd.name)
            effect = f"Their stds are {short(loud.values.std)} and {short(quiet.values.std)}."
            yield Fault.of("drowned", "warning", effect, cause, {odd.name: Draw(usual.values.std)})


def _summed_tables(wiring: Wiring) -> Iterator[dict[Parameter, float]]:
    """The tables that meet in a layer, each with its weight in the loss.

    That weight tells a table that the code multiplies by √d from one that stays small.
    """
    trace = wiring.trace
    for layer in trace.layers:
        parents = (trace.layers[index] for index in sorted(layer.parents) if index > 0)
        terms = {_table(wiring, x): x.sensitivity for x in parents if x.using("table")}
        for use in layer.using("shift") if terms and not layer.weights else ():
            added = trace.parameters[use.name]
            values = added.tensor.values
            # Positions that are a plain parameter often start at zero or near it, on purpose.
            loud = all(values.std > table.tensor.values.std for table in terms)
            if added.tensor.matrix and added.gradient and loud:
                terms[added] = added.gradient.rms * math.sqrt(values.size) * values.std
        if len(terms) > 1:
            yield terms


def _table(wiring: Wiring, layer: Layer) -> Parameter:
    return wiring.trace.parameters[layer.using("table")[0].name]
