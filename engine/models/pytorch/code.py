"""A plan as a few lines of PyTorch."""

import math
from collections.abc import Mapping

from ...kernel import Kernel
from ...names import some
from ...weights.signs import is_lost
from ..common.branches import branches
from ..plan import Change, Fill, Orthogonalize, Patch, Plan, Rows, Scale, statistic_start
from ..trace import Trace


def code_of(plan: Plan, trace: Trace, buffers: Mapping[str, int], lazy: bool) -> str:
    """`buffers` has the number of axes of each of the model's buffers."""
    tensors = [parameter.tensor for parameter in trace.parameters.values()]
    kernels = {tensor.name: tensor.kernel for tensor in (*tensors, *trace.buffers)}
    statements = {name: _statement(change, kernels[name]) for name, change in plan.changes.items()}
    lines = program(statements, {tensor.name: len(tensor.kernel.shape) for tensor in tensors}, lazy)
    lines += _loop("named_buffers", statements, buffers)
    computed = [name for name in buffers if statistic_start(name) is None]
    if computed and any(is_lost(tensor) for tensor in tensors):
        lines.append(f"# Buffers may be raw memory too; compute them again: {some(computed)}.")
    return "\n".join(lines)


def _statement(change: Change, kernel: Kernel) -> str:
    match change:
        case Fill(value):
            named = {0.0: "zeros_(p)", 1.0: "ones_(p)"}.get(value)
            return "torch.nn.init." + (named or f"constant_(p, {value:.3g})")
        case Scale(factor):
            return f"p.data *= {factor:.3g}"
        case Orthogonalize():
            return "torch.nn.init.orthogonal_(p)"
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
    inputs = "list(range(1, p.ndim))" if torch_layout else "0"
    return line + f"\np.data -= p.data.mean({inputs}, keepdim=True)" * change.centred


def program(statements: Mapping[str, str], ranks: Mapping[str, int], lazy: bool) -> list[str]:
    """One loop that gives each parameter `p` of `model` its statement. `ranks` has their axes."""
    first = ["# Run this after a first forward pass, which gives lazy layers their shapes."] * lazy
    return ["import torch", "", *first, *_loop("named_parameters", statements, ranks)]


def _loop(method: str, statements: Mapping[str, str], ranks: Mapping[str, int]) -> list[str]:
    body = branches(statements, ranks)
    return [f"for name, p in model.{method}():", *body] if body else []
