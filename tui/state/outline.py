"""A model's modules as a tree, made from the dotted names of its layers and parameters."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ...engine.results.check import Check
from ...engine.results.findings import SEVERITIES, Finding

_MOST_CHILDREN = 100
_RANGE = 50
_DOT = re.compile(r"\.(?![^(]*\))")  # outside the brackets of a name such as add(h.0.attn)


@dataclass(eq=False)
class Module:
    """A module, a function that one calls, or a range of siblings."""

    label: str
    path: str
    parent: "Module | None" = None
    layer: int | None = None
    """That of its own output, if that was recorded."""
    children: list["Module"] = field(default_factory=list)
    parameters: list[dict[str, Any]] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    severity: str | None = None
    """Of the worst finding on it or inside it."""
    kind: str = ""
    """Its class, or else what its layer does."""

    def walk(self) -> Iterator["Module"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def lineage(self) -> list["Module"]:
        """From the root down to it."""
        return [*self.parent.lineage(), self] if self.parent else [self]

    @property
    def last_layer(self) -> int | None:
        """Its own layer, or else the last that was recorded inside it."""
        if self.layer is not None:
            return self.layer
        return max((m.layer for m in self.walk() if m.layer is not None), default=None)


class Outline:
    def __init__(self, check: Check) -> None:
        run = check.runs[0]
        self.root = Module("model", "")
        self._by_path = {"": self.root}
        self.by_layer = [self._place(layer, name) for layer, name in enumerate(run.names)]
        owners = {}
        for parameter in check.parameters:
            owner = owners[parameter["name"]] = self._module(parameter["name"].rpartition(".")[0])
            owner.parameters.append(parameter)
            if (layer := parameter["layer"]) and owner.layer is None and layer <= run.depth:
                self.by_layer[layer].parameters.append(parameter)  # a function used it
        for module in self.root.walk():
            does = run.operations[module.layer] if run.operations and module.layer else ""
            module.kind = check.modules.get(module.path, does)
        self._group(self.root)
        self.flagged: list[Module] = []
        """The modules that have findings, the worst first."""
        for finding in sorted(run.findings, key=lambda f: SEVERITIES.index(f.severity)):
            at_layer = None if finding.layer is None else self.by_layer[finding.layer]
            named = finding.name and (owners.get(finding.name) or self._by_path.get(finding.name))
            if at_layer and at_layer.path == finding.name:  # one of several calls
                named = at_layer
            self._flag(named or at_layer or self.root, finding)

    @cached_property
    def bulk(self) -> Module:
        """The innermost module that holds most of the model, such as its list of blocks."""
        module, half = self.root, len(self._by_path) / 2
        while larger := [x for x in module.children if x.children and len(list(x.walk())) > half]:
            module = larger[0]
        return module

    def matching(self, text: str) -> list[Module]:
        """Those whose path or parameters have every word, with an exact path first."""
        words = text.lower().split()

        def matches(module: Module) -> bool:
            names = " ".join([module.path, *(p["name"] for p in module.parameters)]).lower()
            return bool(module.path) and all(word in names for word in words)

        found = [module for module in self.root.walk() if matches(module)]
        return sorted(found, key=lambda module: module.path != text.strip())

    def _module(self, path: str) -> Module:
        if path not in self._by_path:
            *above, label = _DOT.split(path)
            parent = self._module(".".join(above))
            label = label.replace(f"({parent.path}.", "(")
            label = ".".join([*above[-1:], label]) if label.isdigit() else label
            parent.children.append(self._by_path.setdefault(path, Module(label, path, parent)))
        return self._by_path[path]

    def _place(self, layer: int, name: str) -> Module:
        """A module that is called again gets a child for each later call."""
        module = self._module(name)
        if module.layer is not None:
            module.children.append(module := Module(f"again at layer {layer}", name, module))
        module.layer = layer
        return module

    def _group(self, module: Module) -> None:
        """Many siblings go into ranges, so that the tree never has thousands of lines."""
        for child in module.children:
            self._group(child)
        while len(children := module.children) > _MOST_CHILDREN:
            module.children = []
            for start in range(0, len(children), _RANGE):
                members = children[start : start + _RANGE]
                ends = members[0].label.partition(" … ")[0], members[-1].label.rpartition(" … ")[2]
                module.children.append(
                    group := Module(" … ".join(dict.fromkeys(ends)), "", module, None, members)
                )
                for member in members:
                    member.parent = group

    def _flag(self, module: Module, finding: Finding) -> None:
        if not module.findings:
            self.flagged.append(module)
        module.findings.append(finding)
        for holder in module.lineage():
            holder.severity = holder.severity or finding.severity
