"""Where a finding is shown: at which layer, with which line, and how many of its kind."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from ..errors import printable
from ..models.trace import Parameter
from ..models.wiring import Wiring
from ..names import some
from ..results.findings import Finding, by_severity

DRIFTS = {"drifting", "vanishing", "exploding", "gradient_vanishing", "gradient_exploding"}
_VERBS = {"loaded": "Loaded", "trained": "Trained", "unwritten": "Allocated"}
_MOST = 3
"""Findings of one kind. Hundreds of tensors often share a fault."""


def placed(wiring: Wiring, finding: Finding) -> Finding:
    """A finding moved to the layer that first uses its parameter, with the line that wrote it."""
    trace = wiring.trace
    parameter = trace.parameters.get(finding.cause.blamed or finding.name or "")
    if finding.name in trace.first_uses:
        finding = replace(finding, layer=trace.first_uses[finding.name][0].index)
    elif finding.layer is not None:
        layer = trace.layers[finding.layer]
        # A drift shows at an activation, but what to go and look at is the weights before it.
        source = wiring.nearest_weights(layer)
        if finding.code in DRIFTS and layer.activation and source:
            finding = replace(finding, layer=source.index, name=source.name)
        parameter = parameter or trace.weight(layer) or trace.weight(source or layer)
    return with_line(finding, parameter)


def with_line(finding: Finding, parameter: Parameter | None) -> Finding:
    if parameter and (write := parameter.written) and write.site and not finding.cause.in_code:
        return finding.remarking(
            f"{_VERBS.get(write.origin or '', 'Initialized')} at {printable(write.site)}."
        )
    return finding


def folded(findings: Iterable[Finding]) -> Iterator[Finding]:
    """The first few of each kind in the order of the pass. The last of those names the rest."""
    for _, kind in groupby(findings, key=lambda finding: finding.code):
        alike = list(by_severity(sorted(kind, key=lambda x: (x.layer is None, x.layer))))
        if rest := [finding.name or "" for finding in alike[_MOST:]]:
            alike[_MOST - 1 :] = [alike[_MOST - 1].remarking(f"The same goes for {some(rest)}.")]
        yield from alike
