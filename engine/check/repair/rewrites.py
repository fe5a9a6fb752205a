"""One line of the user's that drew what is at fault, and what it should say instead."""

import ast
import textwrap
import tokenize
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from ...errors import printable
from ...models.plan import Change, Draw, Fill, Plan
from ...models.user_errors import is_installed
from ...numbers import decades, rounded
from ...results.check import Edit
from ..examination import Examination
from .starts import Starts

_INITIALIZERS = {
    *("normal_", "uniform_", "trunc_normal_", "orthogonal_", "eye_", "sparse_"),
    *("kaiming_normal_", "kaiming_uniform_", "xavier_normal_", "xavier_uniform_"),
    *("constant_", "fill_", "zeros_", "zero_", "ones_"),
}
_INIT_MODULES = "", "init", "nn.init"
"""What follows an imported name on the way to them."""
_MOST_LINES = 2
_RESIZED = 0.1
"""In decades. Glorot's and He's weights differ by a little more."""


@dataclass(frozen=True)
class Rewrite:
    site: str
    old: str
    new: str
    changes: Mapping[str, Change]
    """What the new line does to all that the old one drew."""

    @property
    def plan(self) -> Plan:
        return Plan(f"Change only what {printable(self.site)} draws", self.changes)

    def edit(self, effect: str = "") -> Edit:
        reason = f"In place of that code, change {printable(self.site)}. {effect}".strip()
        return Edit(self.site, self.old, self.new, reason)


def rewrites(before: Examination, starts: Starts, suspects: Iterable[str]) -> Iterator[Rewrite]:
    """For the lines that drew these parameters, unless a later line builds on what they drew."""
    writes = {name: p.written for name, p in before.trace.parameters.items() if p.written}
    drawn, faulty = defaultdict[str, list[str]](list), dict.fromkeys(suspects)
    for name, write in writes.items():
        drawn[write.drawn_at].append(name)
    sites = dict.fromkeys(writes[name].site for name in faulty if name in writes)
    lines = (_Line.at(x) for x in sites if {writes[name].site for name in drawn[x]} == {x})
    for line in list(filter(None, lines))[:_MOST_LINES]:
        names = drawn[line.site]
        mean, *others = {writes[name].asked_mean for name in names}
        if (named := line.with_std_named()) and mean > 0 and not others:
            yield line.rewritten(named, dict.fromkeys(names, Draw(mean)))
        changes = _in_one_way(before, starts, names, by_fan=_name(line.call) != "randn")
        wrong = [n for n in changes if n in faulty or _resizes(before, n, changes[n])]
        if 2 * len(wrong) > len(names) and (call := line.drawing(changes[names[0]])):
            yield line.rewritten(call, changes)


def _in_one_way(
    before: Examination, starts: Starts, names: list[str], by_fan: bool
) -> dict[str, Change]:
    """The start that most of these need, for all of them; none if one call cannot give it.

    With `by_fan`, the call may work out each one's std from its fan-in.
    """
    tensors = {name: before.trace.parameters[name].tensor for name in names}
    wanted = [starts.alone(name) if len(names) > 1 else starts.afresh(name) for name in names]
    if all(isinstance(change, Fill) and change == wanted[0] for change in wanted):
        return dict.fromkeys(names, wanted[0])
    draws = [x for x in wanted if isinstance(x, Draw) and not x.centred]
    if not draws or any(len(tensor.kernel.shape) < 2 for tensor in tensors.values()):
        return {}
    ways = Counter(
        (0.0, rounded(x.gain, 3)) if x.gain and by_fan else (rounded(x.std), 0.0) for x in draws
    )
    (std, gain), _ = ways.most_common(1)[0]
    if gain and any(tensor.kernel.layout != "torch" for tensor in tensors.values()):
        return {}
    return {n: Draw(std or gain / x.kernel.fan_in**0.5, gain or None) for n, x in tensors.items()}


def _resizes(before: Examination, name: str, change: Change) -> bool:
    size = change.std if isinstance(change, Draw) else 0
    return not abs(decades(size, before.trace.values(name).rms)) < _RESIZED


@dataclass(frozen=True)
class _Line:
    """A line that does nothing but call an initializer, or make a Parameter of a `randn`.

    On any other, a new call would not have the effect that is tried.
    """

    site: str
    source: str
    call: ast.Call
    is_method: bool
    """Whether the call is a tensor's own, and no function of `torch.nn.init`."""

    @classmethod
    def at(cls, site: str) -> "_Line | None":
        file, _, number = site.rpartition(":")
        try:
            with tokenize.open(file) as stream:
                nodes, line = list(ast.walk(ast.parse(source := stream.read()))), int(number)
        except (OSError, SyntaxError, ValueError):
            return None
        simple = (x for x in nodes if isinstance(x, ast.stmt) and "body" not in x._fields)
        match [x for x in simple if x.lineno <= line <= (x.end_lineno or 0)]:
            case [ast.Expr(ast.Call() as call)] if _name(call) in _INITIALIZERS:
                pass
            case [ast.Assign(value=ast.Call(args=[ast.Call() as call, *_]) as outer)] if (
                _name(outer) == "Parameter" and _name(call) == "randn"
            ):
                pass
            case _:
                return None
        imported = {x.asname or x.name.split(".")[0] for x in nodes if isinstance(x, ast.alias)}
        root, _, rest = ast.unparse(call.func).rpartition(".")[0].partition(".")
        is_method = bool(root) and not (root in imported and rest in _INIT_MODULES)
        return None if is_installed(file) else cls(site, source, call, is_method)

    def rewritten(self, call: str, changes: Mapping[str, Change]) -> Rewrite:
        lines = self.source.split("\n")[self.call.lineno - 1 : self.call.end_lineno]
        old = "\n".join(lines)
        new = old.replace(self._text(self.call), call, 1)
        return Rewrite(self.site, textwrap.dedent(old), textwrap.dedent(new), changes)

    def with_std_named(self) -> str | None:
        """The call with its one number as the std. PyTorch takes that for the mean."""
        call = self.call
        numbers = call.args[not self.is_method :]
        if _name(call) != "normal_" or len(numbers) != 1 or self._keywords("mean", "std"):
            return None
        given = [*call.args[:-1], ast.keyword("std", numbers[0]), *call.keywords]
        return f"{self._text(call.func)}({', '.join(map(ast.unparse, given))})"

    def drawing(self, change: Change) -> str | None:
        """A call that makes this change, in the manner of the one that is there."""
        call, text = self.call, self._text
        if _name(call) == "randn":
            return f"{change.std:g} * {text(call)}" if isinstance(change, Draw) else None
        owner = call.func.value if isinstance(call.func, ast.Attribute) else None
        target = owner if self.is_method else next(iter(call.args), None)
        if not isinstance(target, ast.Name | ast.Attribute) or text(target).endswith((".T", ".mT")):
            return None  # a view may have other fans
        if isinstance(change, Fill):
            function, numbers = "fill_" if self.is_method else "constant_", f"{change.value:g}"
        elif not isinstance(change, Draw):
            return None
        elif change.gain == rounded(2**0.5, 3) and not self.is_method:
            function, numbers = "kaiming_normal_", 'nonlinearity="relu"'
        else:
            by_fan = f"{change.gain or 0:g} / {text(target)}[0].numel() ** 0.5"
            function, numbers = "normal_", f"std={by_fan if change.gain else f'{change.std:g}'}"
        given = [numbers, *([] if isinstance(change, Fill) else self._keywords("generator"))]
        home = f"{text(owner)}." if owner else "" if function == _name(call) else "torch.nn.init."
        return f"{home}{function}({', '.join(given if self.is_method else [text(target), *given])})"

    def _keywords(self, *names: str) -> list[str]:
        return [self._text(keyword) for keyword in self.call.keywords if keyword.arg in names]

    def _text(self, node: ast.AST) -> str:
        return ast.get_source_segment(self.source, node) or ""


def _name(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))
