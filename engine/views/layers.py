"""The pages of `describe` and `defaults`, which are about one layer."""

from typing import TYPE_CHECKING

from ..frameworks import TITLES
from ..numbers import dimensions, short
from .page import GAP, Code, Facts, Page, Table, Text, notes

if TYPE_CHECKING:
    from ..frameworks.defaults import Defaults, Weight
    from ..frameworks.description import Description


def of_description(result: "Description") -> Page:
    scheme, kernel = result.scheme, result.kernel
    facts = [
        ("scheme", " = ".join(dict.fromkeys((scheme.label, scheme.resolved)))),
        ("formula", scheme.formula + ("" if scheme.gain == 1 else f", times gain {scheme.gain:g}")),
        ("kernel", f"{kernel} in {kernel.layout} layout: {result.labelled}"),
        *result.facts(),
    ]
    if kernel.size:
        facts.append(("measured std", f"{short(result.measured_std(), 4)} in one draw"))
    yield from (Facts(facts), GAP, Text(scheme.note))
    if result.notes:
        yield from (GAP, *notes(result.notes))
    for framework, code in result.code.items():
        shape = result.shape_in(framework)
        sized = f", for a weight of shape {dimensions(shape)}" if shape else ""
        yield from (GAP, Text(TITLES[framework] + sized), Code(code or "no equivalent", 2))
        if bias := result.bias_code.get(framework):
            yield Code(bias if framework == "torch" else f"{bias}  # for the bias", 2)
        if mended := result.true_fan_code.get(framework):
            yield Code(f"# or, by the true fans:\n{mended}", 2)


def of_defaults(result: "Defaults") -> Page:
    """The frameworks side by side for each role, with the biases last."""
    rows: list[tuple[str, ...]] = [("", "parameter", "shape", "scheme", "std", "limit")]
    titles = {}
    for role in sorted(dict.fromkeys(p.role for p in result.parameters), key=lambda r: r == "bias"):
        titles[len(rows)] = role
        rows += (_cells(parameter) for parameter in result.parameters if parameter.role == role)
    yield from (Text(str(result.sizes)), GAP, Table(rows, names=None, titles=titles))
    texts = list(result.notes)
    if any(parameter.forget_bias for parameter in result.parameters):
        texts.insert(0, "* Keras then sets the forget gate's quarter to 1.")
    if texts:
        yield from (GAP, *notes(texts))


def _cells(parameter: "Weight") -> tuple[str, ...]:
    row = parameter.to_dict()
    bounded = row["limit"] and row["distribution"] != "orthogonal"
    return (
        parameter.framework,
        parameter.name,
        dimensions(parameter.shape),
        parameter.scheme.entry.name + ("*" if parameter.forget_bias else ""),
        short(row["std"]),
        f"±{short(row['limit'])}" if bounded else "",
    )
