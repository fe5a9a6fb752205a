"""A plan as code that changes each parameter in NumPy, for Keras, Flax and Equinox.

NumPy draws without compiling anything, where JAX compiles a program for every shape.
"""

import math
import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from ...diagnosis.causes import SCHEME_OF_GAIN
from ...kernel import Kernel
from ...names import some
from ..plan import Change, Draw, Fill, Orthogonalize, Patch, Plan, Rows, Scale
from ..trace import Trace
from .kernels import summed_axes

_BLOCK = re.compile(r"(.*?)((?:\[\d+\])*)", re.DOTALL)


@dataclass(frozen=True)
class Initializers:
    """How a library spells its initializers. The strings are templates for one number."""

    named: Callable[[str], str]
    constant: str
    normal: str
    scaled: str
    argument: Callable[[str], str | None]
    """The argument of its layer that starts a parameter, if there is one."""


@dataclass(frozen=True)
class Dialect:
    """How code gets at the parameters of one model."""

    loop: Callable[[Mapping[str, str]], list[str]]
    """Given a statement for some parameters, which changes a NumPy copy `p`, the whole program."""
    initializers: Initializers | None

    def code(self, plan: Plan, trace: Trace) -> str:
        changes = {name: plan.changes[name] for name in trace.parameters if name in plan.changes}
        return "\n".join([*self.loop(_statements(changes, trace)), *self._advice(changes, trace)])

    def _advice(self, changes: Mapping[str, Change], trace: Trace) -> Iterator[str]:
        if self.initializers is None:
            yield "# These layers take no initializer; keep this code after the constructor."
            return
        wanted: dict[str, dict[str, None]] = defaultdict(dict)
        for name, change in changes.items():
            leaf, _ = _split(name)
            std = trace.values(name).std
            if initializer := _initializer(change, std, self.initializers):
                argument = self.initializers.argument(leaf)
                if argument:
                    wanted[f"{argument}={initializer}"][leaf.rpartition(".")[0] or leaf] = None
                else:
                    wanted[initializer][leaf] = None
        if wanted:
            yield "# To make it permanent, build the model with:"
        for argument, owners in wanted.items():
            yield from [f"#   {argument}", f"#     for {some(owners)}"]


def _split(name: str) -> tuple[str, str]:
    """A stacked parameter's name, and the index of a block, if the name has one."""
    leaf, block = _BLOCK.fullmatch(name).groups()  # type: ignore[union-attr]
    return leaf, block


def _statements(changes: Mapping[str, Change], trace: Trace) -> dict[str, str]:
    """The statement for each whole parameter. A stacked one is changed block by block."""
    blocks: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, change in changes.items():
        leaf, block = _split(name)
        tensor = trace.parameters[name].tensor
        statement = _statement(change, tensor.kernel, "block" if block else "p")
        blocks[leaf][statement].append(block)
    counts = Counter(_split(name)[0] for name in trace.parameters)

    def loop(leaf: str, statement: str, indices: list[str]) -> str:
        if indices == [""]:
            return statement
        every = len(indices) == counts[leaf] and indices[0].count("[") == 1
        chosen = "p" if every else f"[{', '.join(f'p{index}' for index in sorted(indices))}]"
        return f"for block in {chosen}:\n{textwrap.indent(statement, '    ')}"

    return {
        leaf: "\n".join(loop(leaf, *each) for each in statements.items())
        for leaf, statements in blocks.items()
    }


def _statement(change: Change, kernel: Kernel, p: str) -> str:
    by_row = kernel.layout == "torch"
    match change:
        case Fill(value):
            return f"{p}[...] = {value:.3g}"
        case Scale(factor):
            return f"{p} *= {factor:.3g}"
        case Orthogonalize():
            return (
                f"u, _, v = np.linalg.svd(np.random.normal(size={p}.shape), full_matrices=False)\n"
                f"{p}[...] = u @ v"
            )
        case Patch(limit):
            bad = f"~np.isfinite({p})" if limit == math.inf else f"~(abs({p}) < {limit:.3g})"
            return f"bad = {bad}\n{p}[bad] = {p}[~bad].mean()"
        case Rows(start, stop):
            rows = p if by_row else f"{p}.T"
            return (
                f"old, new = np.delete({rows}, range({start}, {stop}), 0), {rows}[{start}:{stop}]\n"
                "new[...] = np.random.normal(old.mean(0), old.std(0), new.shape)"
            )
    unit = f"{p}[0]" if by_row else f"{p}[..., 0]"
    std = f"{change.gain:.3g} / {unit}.size ** 0.5" if change.gain else f"{change.std:.3g}"
    if change.rescaled:
        return f"{p} *= {std} / {p}.std()"
    line = f"{p}[...] = np.random.normal(0, {std}, {p}.shape)"
    if change.centred:
        inputs = tuple(sorted(summed_axes(kernel)))
        line += f"\n{p} -= {p}.mean({inputs[0] if len(inputs) == 1 else inputs}, keepdims=True)"
    return line


def _initializer(change: Change, std: float, spelling: Initializers) -> str | None:
    """The initializer that has a change's effect; None for one that only mends some values."""
    match change:
        case Fill(0 | 1 as value):
            return spelling.named("ones" if value else "zeros")
        case Fill(value):
            return spelling.constant.format(f"{value:.3g}")
        case Orthogonalize():
            return spelling.named("orthogonal")
        case Scale(factor):
            return spelling.normal.format(f"{std * factor:.3g}")
        case Draw(_, float(gain)) if name := SCHEME_OF_GAIN.get(f"{gain:.3g}"):
            return spelling.named(name)
        case Draw(_, float(gain)):
            return spelling.scaled.format(f"{gain**2:.3g}")
        case Draw(std):
            return spelling.normal.format(f"{std:.3g}")
    return None
