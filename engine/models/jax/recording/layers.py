"""Turns a flat list of operations into layers, without running any of them.

A layer is a matrix with its bias, a lookup, a norm with its scale and shift, an activation, a sum
of two paths, a softmax, a whole recurrence, or any other meeting of a parameter and the signal.
One with parameters has their module's name. Any other is named after it: `relu(block.dense)`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ....names import module_of
from ...trace import OTHER_INPUTS, Layer, Use
from . import patterns
from .curves import GraphCurves
from .graph import Node, Part, Value
from .primitives import ADDITIONS, MOVES, RESHAPES
from .uses import Application, applications

_BINARY = {"sigmoid", "log_sigmoid", "softplus"}
_USUAL = {"kernel", "weight", "w", "embedding", "embeddings", "scale", "gamma", "bias", "beta"}
"""The names of parameters that say no more than their module's does."""
_SUMS = {"reduce_sum", "scatter-add", "scatter_add", "dot_general"}


@dataclass(eq=False)
class Site:
    """Where a layer lies among the values."""

    layer: Layer
    """The layer, with all that is known of it before a pass."""
    value: Value
    module: str
    """The nearest module that has a name, which the layers after it are called by."""
    applied: list[Application] = field(default_factory=list)
    preactivation: Value | None = None
    scores: patterns.Scores | None = None
    terms: int = 0
    """How many products of a query and a key add up to a score."""
    summed: tuple[Value, Value] | None = None
    """The terms and the result of a plain sum just before it."""

    @property
    def seen(self) -> Value | None:
        """What its matrix multiplies."""
        return next((x.seen for x in self.applied if x.role == "matrix"), None)

    def describe(self) -> None:
        """Gives the layer its width and its uses, once nothing more can join it."""
        shape, axis = self.value.shape, self.value.channel
        self.layer.width = shape[-1 if axis is None else axis] if shape else 1
        self.layer.uses = [
            Use(x.part.name, x.role, x.operand.direct, False, x.fan_in) for x in self.applied
        ]


class Reading:
    """The layers of a list of operations."""

    def __init__(
        self,
        nodes: Sequence[Node],
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        scopes: Mapping[str, str],
        mean_of: Callable[[Part], float],
    ) -> None:
        """The first input is layer 0. `scopes` are the user's names for some layers."""
        self.sites: list[Site] = []
        self._behind: dict[Value, frozenset[int]] = dict.fromkeys(inputs, frozenset({OTHER_INPUTS}))
        self._made: dict[Value, Site] = {}
        self._scopes, self._outputs = scopes, set(outputs)
        self._norms = patterns.Norms.of(nodes)
        outside = [x for x in nodes if x not in self._norms.statistics]
        self._curves = GraphCurves(outside, self._outputs, mean_of)
        self._held: dict[Value, list[Application]] = {}
        """The parameters that a norm has put into its factor or its offset."""
        self._product: tuple[frozenset[int], int] = frozenset(), 0
        self._summed: tuple[Value, Value] | None = None
        self._add(Site(Layer("input"), inputs[0], "input"), frozenset())
        for node in nodes:
            self._read(node)
        for output in outputs:
            if output.shape and output.signal and output.place and not self.site_of(output):
                self._add(Site(Layer("output"), output, "output"), self.behind(output))
        for site in self.sites:
            site.describe()

    def behind(self, value: Value) -> frozenset[int]:
        """The nearest layers that a value was computed from."""
        return self._behind.get(value, frozenset())

    def site_of(self, value: Value) -> Site | None:
        """The layer whose output this is, but for its shape."""
        while value not in self._made and value.maker and value.maker.name in RESHAPES:
            value = value.maker.inputs[0]
        return self._made.get(value)

    def _read(self, node: Node) -> None:
        # Ids, masks and labels depend on the input, but are no path for a layer's values.
        paths = [x for x in node.inputs if x.real or node.name in RESHAPES]
        parents = frozenset().union(*map(self.behind, paths))
        for value in node.outputs:
            self._behind[value] = parents if value.real or node.name in MOVES else frozenset()
        applied = self._applied(node)
        if node in self._norms.statistics:
            self._held[node.output] = applied
        elif site := self._site(node, applied, parents):
            self._add(site, parents)
            self._behind |= dict.fromkeys(node.outputs, frozenset({site.layer.index}))

    def _applied(self, node: Node) -> list[Application]:
        """Where parameters meet the signal. A norm's factor and a table of positions need none."""
        found = [
            application
            for step in node.within()
            if step.output.signal or step.name == "gather" or step in self._norms.statistics
            for application in applications(step)
            if not (application.operand in self._held or self.behind(application.operand))
        ]
        found += (x for value in node.inputs for x in self._held.get(value, ()))
        return list({(x.part, x.role): x for x in found}.values())

    def _site(self, node: Node, applied: list[Application], parents: frozenset[int]) -> Site | None:
        live = [x for x in node.outputs if x.real and (x.readers or x in self._outputs)]
        value = max(live, key=lambda x: x.size, default=None)  # a recurrence's every step
        if value is None or not (value.shape and value.size):
            return None
        site = Site(Layer(""), value, "", applied)
        layer, called = site.layer, node.name
        if self._curves.of(value):
            if not (curve := self._curves.activation(node)):
                return None
            layer.activation = curve.profile("prelu" if curve.parts else "activation")
            if not layer.activation:
                return None
            site.preactivation, site.applied, called = curve.root, [], layer.activation.name
            for index in parents if called in _BINARY else ():
                self.sites[max(index, 0)].layer.binary = True
        elif node in self._norms.divisions:
            layer.normalizes, layer.stale, called = True, self._norms.divisions[node], "norm"
        elif self._joins(node, applied):
            return None
        elif not applied:
            called = self._without_parameters(site, node, parents)
            if not called:
                return None
        self._name(site, node, called, parents)
        return site

    def _without_parameters(self, site: Site, node: Node, parents: frozenset[int]) -> str:
        """Marks a softmax or a sum of two paths, and says which. Anything else is no layer."""
        if not site.value.signal:
            return ""
        if scores := patterns.softmax(node):
            behind, terms = self._product
            site.scores, site.terms = scores, terms * (behind <= parents)
            return "softmax"
        if patterns.log_softmax(node):
            site.layer.log_softmax = True
            return "log_softmax"
        if node.name in ADDITIONS and self._two_paths(node):
            site.layer.merges = True
            return "add"
        self._note(node, parents)
        return ""

    def _joins(self, node: Node, applied: list[Application]) -> bool:
        """Moves a layer's end past its bias, or past its norm's scale, if this applies one."""
        offset = any(x in self._held for x in node.inputs)
        if not (applied or offset) or node.name not in (*ADDITIONS, "mul"):
            return False
        for value in (x for x in node.inputs if x.signal and x not in self._held):
            site = self.site_of(value)
            if not (site and self._only_leads_to(site.value, value)):
                continue
            new = [x for x in applied if x.part not in {old.part for old in site.applied}]
            if offset or _completes(site, new):
                del self._made[site.value]
                site.value, site.applied = node.output, [*site.applied, *new]
                self._made[site.value] = site
                self._behind[site.value] = frozenset({site.layer.index})
                self._name(site, node, "norm", site.layer.parents)
                return True
        return False

    def _only_leads_to(self, start: Value, end: Value) -> bool:
        while len(start.readers) == 1 and start not in self._outputs:
            if start is end:
                return True
            start = start.readers[0].output
        return False

    def _two_paths(self, node: Node) -> bool:
        """Whether a sum joins two paths, and not a mask, a bias or two rotations of one tensor."""
        one, other = (self.behind(x) if x.signal else None for x in node.inputs)
        offset = any(x in self._held for x in node.inputs)
        return bool(one and other and one != other and not offset)

    def _note(self, node: Node, parents: frozenset[int]) -> None:
        """What is no layer, but bears on the next one."""
        signals = [x for x in node.inputs if x.real and self.behind(x) and x.signal]
        result = node.output
        if rate := patterns.dropout(node):
            self.sites[max([0, *parents])].layer.dropout = rate
        elif node.name == "dot_general" and len(signals) > 1:
            summed = node.params["dimension_numbers"][0][0]
            self._product = parents, signals[0].shape[summed[0]] if summed else 0
        elif node.name in _SUMS and signals and len(result.shape) > 1:
            while len(result.readers) == 1 and result.readers[0].name in RESHAPES:
                result = result.readers[0].output
            if not any(reader.name in ("div", "log") for reader in result.readers):  # as in a mean
                self._summed = signals[-1], result

    def _name(self, site: Site, node: Node, called: str, parents: frozenset[int]) -> None:
        weights = [x.part for x in site.applied if x.role in ("matrix", "table")]
        if node.scope in self._scopes:
            site.module = site.layer.name = self._scopes[node.scope]
        elif parts := weights or [x.part for x in site.applied]:
            whole = weights or site.layer.normalizes
            site.module = _shared(parts) if whole else parts[0].name
            site.layer.name = site.module if whole else f"{called}({site.module})"
        else:
            site.module = self.sites[max([0, *parents])].module
            site.layer.name = f"{called}({site.module})"

    def _add(self, site: Site, parents: frozenset[int]) -> None:
        site.layer.place(len(self.sites), parents, site.value.signal)
        site.summed, self._summed = self._summed, None
        self.sites.append(site)
        self._made[site.value] = site
        self._behind[site.value] = frozenset({site.layer.index})


def _completes(site: Site, new: Sequence[Application]) -> bool:
    """Whether these are the bias or the scale that a layer still lacks."""
    roles, taken = {x.role for x in new}, {x.role for x in site.applied}
    fits = site.layer.normalizes or (site.seen and roles == {"shift"})
    modules = {module_of(x.part.leaf) for x in site.applied}
    at_home = not modules or all(module_of(x.part.leaf) in modules for x in new)
    return bool(fits and at_home and not taken & {"shift", *roles})


def _shared(parts: Sequence[Part]) -> str:
    """The innermost module that holds all of them. A bare array goes by its own name."""
    paths = [module_of(part.leaf).split(".") for part in parts]
    depth = next((n for n, names in enumerate(zip(*paths)) if len(set(names)) > 1), None)  # noqa: B905
    module = ".".join(min(paths, key=len)[:depth])
    own = len(parts) == 1 and parts[0].leaf.rpartition(".")[2] not in _USUAL
    return parts[0].name if own or not module else module + parts[0].suffix
