"""A plan as a few lines of PyTorch."""

import math
from collections.abc import Iterator, Mapping
from itertools import chain

from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from ...kernel import Kernel
from ...schemes.distributions import Distribution, TruncatedNormal, Uniform
from ...schemes.structured import Identity, Sparse, Structured
from ..common.branches import branches
from ..plan import Change, Draw, Fill, Orthogonalize, Patch, Plan, Regions, Rows, Scale, regions_of
from ..regions import Region, subscript


def code_of(plan: Plan, model: nn.Module, kernels: Mapping[str, Kernel]) -> str:
    """`kernels` has the shapes that lazy parameters will get, and the layouts."""
    lines = ["import torch", ""]
    if any(map(is_lazy, model.parameters())):
        lines.append("# Run this after a first forward pass, which gives lazy layers their shapes.")
    if call := plan.call:
        lines[1:1] = [call.imported]
        if call.spared:
            lines.append("kept = []")
            lines += _loops(
                model, kernels, dict.fromkeys(call.spared, "kept.append((p, p.clone()))")
            )
        lines += ["with torch.no_grad():", f"    {call.function}(model)"]
        lines += ["    for p, values in kept:", "        p.copy_(values)"] if call.spared else []
    tensors = dict(chain(model.named_parameters(), model.named_buffers()))
    statements = {n: _statement(x, kernels[n], tensors[n]) for n, x in plan.changes.items()}
    return "\n".join([*lines, *_loops(model, kernels, statements)])


def _loops(
    model: nn.Module, kernels: Mapping[str, Kernel], statements: Mapping[str, str]
) -> Iterator[str]:
    for method in ("named_parameters", "named_buffers"):
        shapes = {
            name: kernels[name].shape if name in kernels else () if is_lazy(x) else tuple(x.shape)
            for name, x in getattr(model, method)()
        }
        if body := branches(statements, shapes):
            yield from (f"for name, p in model.{method}():", *body)


def _statement(change: Change, kernel: Kernel, tensor: Tensor) -> str:
    match change:
        case Fill() | Regions():
            regions = regions_of(change, kernel)
            return "\n".join(line for x in regions for line in _lines(x, kernel, tensor))
        case Orthogonalize():
            return "\n".join([*_orthogonal(change, kernel, tensor), *_centring(change, kernel)])
        case Scale(factor):
            return f"p.data *= {factor:.3g}"
        case Patch(limit):
            bad = "~p.isfinite()" if limit == math.inf else f"~(p.abs() < {limit:.3g})"
            return f"bad = {bad}\np.data[bad] = p.data[~bad].mean()"
        case Rows(start, stop):
            old = f"p.data[:{start}]"
            if stop < kernel.shape[0]:
                old = f"torch.cat([{old}, p.data[{stop}:]])"
            drawn = "new.normal_().mul_(old.std(0)).add_(old.mean(0))"
            return f"old, new = {old}, p.data[{start}:{stop}]\n{drawn}"
    torch_layout = kernel.layout == "torch" and len(kernel.shape) > 1
    by_fan = change.gain and torch_layout
    std = f"{change.gain:.3g} / p[0].numel() ** 0.5" if by_fan else f"{change.std:.3g}"
    if change.rescaled:
        return f"p.data *= {std} / p.data.std()"
    line = f"torch.nn.init.normal_(p, std={std})"
    if by_fan and (nonlinearity := {"1.41": "relu", "1": "linear"}.get(f"{change.gain:.3g}")):
        line = f'torch.nn.init.kaiming_normal_(p, nonlinearity="{nonlinearity}")'
    return "\n".join([line, *_centring(change, kernel)])


def _centring(change: Draw | Orthogonalize, kernel: Kernel) -> Iterator[str]:
    if change.centred:
        by_row = kernel.layout == "torch" and len(kernel.shape) > 1
        yield f"p.data -= p.data.mean({'list(range(1, p.ndim))' if by_row else '0'}, keepdim=True)"


def _orthogonal(change: Orthogonalize, kernel: Kernel, tensor: Tensor) -> Iterator[str]:
    gain = "" if f"{change.gain:.3g}" == "1" else f", gain={change.gain:.3g}"
    if not (part := change.drawn(kernel)) and _has_qr(tensor):
        yield f"torch.nn.init.orthogonal_(p{gain})"
        return
    yield f"w = p.data{'.zero_()' if change.at_centre else ''}{part}"
    yield f"w.copy_(torch.nn.init.orthogonal_(torch.empty(w.shape){gain}))"
    yield from (f"p.data{odd} = -p.data{even}" for even, odd in change.mirrors(kernel))


def _has_qr(tensor: Tensor) -> bool:
    """Whether `orthogonal_` can fill it in place, which it cannot in 16 bits."""
    return is_lazy(tensor) or (tensor.is_contiguous() and tensor.element_size() >= 4)


def _lines(region: Region, kernel: Kernel, tensor: Tensor) -> Iterator[str]:
    index = subscript(region.index, kernel.shape)
    target = f"p.data{index}" if index else "p"
    first, *others = region.draws
    if isinstance(first, Sparse):
        yield f"torch.nn.init.sparse_({target}, {first.sparsity:g}, std={first.gain:.4g})"
    elif isinstance(first, Structured):
        identity = isinstance(first, Identity)
        gain = "" if f"{first.gain:.4g}" == "1" else f"{first.gain:.4g}"
        # orthogonal_ sees the first axis against the rest.
        if not identity and _has_qr(tensor) and first.shape[0] == region.shape[0]:
            yield f"torch.nn.init.orthogonal_({target}{gain and f', gain={gain}'})"
        else:
            matrix = f"torch.eye{first.shape}"
            if not identity:
                matrix = f"torch.nn.init.orthogonal_(torch.empty{first.shape})"
            reshaped = "" if first.shape == region.shape else f".reshape({region.shape})"
            yield f"p.data{index}.copy_({gain and f'{gain} * '}{matrix}{reshaped})"
    else:
        yield _call(first, target)
    for draw in others:
        yield f"p.data{index} += {_call(draw, f'torch.empty_like({target})')}"


def _call(draw: Distribution, target: str) -> str:
    low, high = draw.bounds
    if low == high:
        named = {0.0: "zeros_", 1.0: "ones_"}.get(low)
        call = f"{named}({target})" if named else f"constant_({target}, {low:.4g})"
    elif isinstance(draw, Uniform):
        call = f"uniform_({target}, {low:.4g}, {high:.4g})"
    elif isinstance(draw, TruncatedNormal):
        mean = f"mean={draw.centre:.4g}, " if draw.centre else ""
        call = f"trunc_normal_({target}, {mean}std={draw.scale:.4g}, a={low:.4g}, b={high:.4g})"
    else:
        mean = f"mean={draw.mean:.4g}, " if draw.mean else ""
        call = f"normal_({target}, {mean}std={draw.std:.4g})"
    return f"torch.nn.init.{call}"
