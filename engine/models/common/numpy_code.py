"""A plan as code that changes each parameter in NumPy, for Keras, Flax, Equinox and files.

NumPy draws without compiling anything, where JAX compiles a program for every shape.
"""

import math
import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ...arrays import Shape
from ...diagnosis.suspects import SCHEME_OF_GAIN
from ...kernel import Kernel
from ...names import some
from ...schemes.distributions import Distribution, TruncatedNormal, Uniform
from ...schemes.structured import Identity, Sparse, Structured
from ..plan import Change, Draw, Fill, Orthogonalize, Patch, Plan, Regions, Rows, Scale, regions_of
from ..regions import Region, subscript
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
    orthogonal: str
    argument: Callable[[str], str | None]
    """The argument of its layer that starts a parameter, if there is one."""


@dataclass(frozen=True)
class Dialect:
    """How code gets at the parameters of one model."""

    loop: Callable[[Mapping[str, str]], list[str]]
    """Given a statement for some parameters, which changes a NumPy copy `p`, the whole program."""
    initializers: Initializers | None
    subject: str = "model"
    """The variable that holds the parameters."""

    def code(self, plan: Plan, trace: Trace) -> str:
        """The program, and then the initializers that would do the same."""
        if call := plan.call:
            name = self.subject
            return f"{call.imported}\n\n{name} = {call.function}({name}) or {name}"
        kernels = {name: parameter.tensor.kernel for name, parameter in trace.parameters.items()}
        changes = {name: plan.changes[name] for name in kernels if name in plan.changes}
        return "\n".join([*self.loop(statements(plan, kernels)), *self._advice(changes, trace)])

    def _advice(self, changes: Mapping[str, Change], trace: Trace) -> Iterator[str]:
        if self.initializers is None:
            yield "# These layers take no initializer; keep this code after the constructor."
            return
        drawn = (x for x in changes.values() if isinstance(x, Orthogonalize | Regions))
        if not all(_initializer(change, 0, self.initializers) for change in drawn):
            return  # initializers for the rest would pass for the whole
        wanted: dict[str, dict[str, None]] = defaultdict(dict)
        for name, change in changes.items():
            leaf, _ = split_block(name)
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


def split_block(name: str) -> tuple[str, str]:
    """A stacked parameter's name, and the index of a block, if the name has one."""
    leaf, block = _BLOCK.fullmatch(name).groups()  # type: ignore[union-attr]
    return leaf, block


def statements(plan: Plan, kernels: Mapping[str, Kernel]) -> dict[str, str]:
    """The lines that change each whole parameter `p`. A stacked one is changed block by block."""
    blocks: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name in filter(plan.changes.__contains__, kernels):
        leaf, block = split_block(name)
        statement = _statement(plan.changes[name], kernels[name], "block" if block else "p")
        blocks[leaf][statement].append(block)
    counts = Counter(split_block(name)[0] for name in kernels)

    def loop(leaf: str, statement: str, indices: list[str]) -> str:
        if indices == [""]:
            return statement
        every = len(indices) == counts[leaf] and indices[0].count("[") == 1
        chosen = "p" if every else f"[{', '.join(f'p{index}' for index in sorted(indices))}]"
        return f"for block in {chosen}:\n{textwrap.indent(statement, '    ')}"

    return {
        leaf: "\n".join(loop(leaf, *each) for each in own.items()) for leaf, own in blocks.items()
    }


def _statement(change: Change, kernel: Kernel, p: str) -> str:
    by_row = kernel.layout == "torch"
    match change:
        case Fill() | Regions():
            return "\n".join(_lines(regions_of(change, kernel), kernel.shape, p))
        case Orthogonalize():
            return "\n".join([*_orthogonal(change, kernel, p), *_centring(change, kernel, p)])
        case Scale(factor):
            return f"{p} *= {factor:.3g}"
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
    return "\n".join([line, *_centring(change, kernel, p)])


def _centring(change: Draw | Orthogonalize, kernel: Kernel, p: str) -> Iterator[str]:
    if change.centred:
        inputs = tuple(sorted(summed_axes(kernel)))
        yield f"{p} -= {p}.mean({inputs[0] if len(inputs) == 1 else inputs}, keepdims=True)"


def _orthogonal(change: Orthogonalize, kernel: Kernel, p: str) -> Iterator[str]:
    gain = "" if f"{change.gain:.3g}" == "1" else f"{change.gain:.3g} * "
    if change.at_centre:
        yield f"{p}[...] = 0"
    w = "w" if (part := change.drawn(kernel)) else p
    if part:
        yield f"w = {p}{part}"
    matrix = f"len({w}), -1" if kernel.layout == "torch" else f"-1, {w}.shape[-1]"
    yield f"z = np.random.normal(size={w}.shape).reshape({matrix})"
    yield "u, _, v = np.linalg.svd(z, full_matrices=False)"
    yield f"{w}[...] = {gain}(u @ v).reshape({w}.shape)"
    yield from (f"{p}{odd} = -{p}{even}" for even, odd in change.mirrors(kernel))


def _lines(regions: Sequence[Region], shape: Shape, p: str) -> Iterator[str]:
    for region in regions:
        index = subscript(region.index, shape)
        for place, draw in enumerate(region.draws):
            *before, values = _drawn(draw, region, p + index)
            yield from before
            yield f"{p}{index or '[...]'} {'+=' if place else '='} {values}"


def _drawn(draw: Distribution, region: Region, p: str) -> list[str]:
    """An expression for the values, after the statement that it needs, if any."""
    low, high = draw.bounds
    if isinstance(draw, Sparse):
        kept = f"np.random.random({p}.shape) >= {draw.sparsity:g}"
        return [f"np.random.normal(0, {draw.gain:.4g}, {p}.shape) * ({kept})"]
    if isinstance(draw, Structured):
        gain = "" if f"{draw.gain:.4g}" == "1" else f"{draw.gain:.4g} * "
        reshaped = "" if draw.shape == region.shape else f".reshape({p}.shape)"
        if isinstance(draw, Identity):
            return [f"{gain}np.eye{draw.shape}{reshaped}"]
        return [
            f"u, _, v = np.linalg.svd(np.random.normal(size={draw.shape}), full_matrices=False)",
            f"{gain}(u @ v){reshaped}" if reshaped else f"{gain}u @ v",
        ]
    if low == high:
        return [f"{low:.4g}"]
    if isinstance(draw, Uniform):
        return [f"np.random.uniform({low:.4g}, {high:.4g}, {p}.shape)"]
    if isinstance(draw, TruncatedNormal):
        inside = f"abs(z) < {draw.upper:g}"
        if draw.lower != -draw.upper:
            inside = f"(z > {draw.lower:g}) & (z < {draw.upper:g})"
        centre = f"{draw.centre:.4g} + " if draw.centre else ""
        return [
            f"z = np.random.normal(size=2 * {p}.size + 100)",
            f"{centre}{draw.scale:.4g} * np.resize(z[{inside}], {p}.shape)",
        ]
    return [f"np.random.normal({draw.mean:.4g}, {draw.std:.4g}, {p}.shape)"]


def _initializer(change: Change, std: float, spelling: Initializers) -> str | None:
    """The initializer that has a change's effect; None for one that only mends some values."""
    match change:
        case Fill(0 | 1 as value):
            return spelling.named("ones" if value else "zeros")
        case Fill(value):
            return spelling.constant.format(f"{value:.3g}")
        case Orthogonalize(1, False, False, False, False):
            return spelling.named("orthogonal")
        case Orthogonalize(gain, False, False, False, False):
            return spelling.orthogonal.format(f"{gain:.3g}")
        case Scale(factor):
            return spelling.normal.format(f"{std * factor:.3g}")
        case Draw(_, float(gain)) if name := SCHEME_OF_GAIN.get(f"{gain:.3g}"):
            return spelling.named(name)
        case Draw(_, float(gain)):
            return spelling.scaled.format(f"{gain**2:.3g}")
        case Draw(std):
            return spelling.normal.format(f"{std:.3g}")
    return None
