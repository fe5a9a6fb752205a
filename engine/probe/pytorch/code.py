"""A plan as a few lines of PyTorch."""

import math
from collections.abc import Mapping

from ...checkpoints.tensors import garbage, some
from ...kernel import Kernel
from ..common.branches import branches
from ..plan import Change, Fill, Orthogonalize, Patch, Plan, Rows, Scale
from ..trace import Trace


def code_of(plan: Plan, trace: Trace, lazy: bool) -> str:
    kernels = {name: parameter.tensor.kernel for name, parameter in trace.parameters.items()}
    statements = {name: _statement(change, kernels[name]) for name, change in plan.changes.items()}
    lines = program(statements, {name: len(kernel.shape) for name, kernel in kernels.items()}, lazy)
    tensors = [*trace.buffers, *(parameter.tensor for parameter in trace.parameters.values())]
    patched = any(isinstance(change, Patch) for change in plan.changes.values())
    raw = not patched and any(map(garbage, tensors))
    if raw and any("running_" in buffer.name for buffer in trace.buffers):
        lines += [
            "for module in model.modules():",
            '    if hasattr(module, "reset_running_stats"):',
            "        module.reset_running_stats()",
        ]
    if raw and (buffers := [b.name for b in trace.buffers if "running_" not in b.name]):
        lines.append(f"# Buffers may be raw memory too; compute them again: {some(buffers)}.")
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
            bad = "~p.isfinite()" if limit == math.inf else f"p.abs() > {limit:.3g}"
            return f"bad = {bad}\np.data[bad] = p.data[~bad].mean()"
        case Rows(start, stop):
            old = f"p.data[:{start}]"
            if stop < kernel.shape[0]:
                old = f"torch.cat([{old}, p.data[{stop}:]])"
            drawn = "new.normal_().mul_(old.std(0)).add_(old.mean(0))"
            return f"old, new = {old}, p.data[{start}:{stop}]\n{drawn}"
    torch_layout = kernel.layout == "torch" and len(kernel.shape) > 1
    if not (change.gain and torch_layout):
        line = f"torch.nn.init.normal_(p, std={change.std:.3g})"
    elif nonlinearity := {"1.41": "relu", "1": "linear"}.get(f"{change.gain:.3g}"):
        line = f'torch.nn.init.kaiming_normal_(p, nonlinearity="{nonlinearity}")'
    else:
        line = f"torch.nn.init.normal_(p, std={change.gain:.3g} / p[0].numel() ** 0.5)"
    inputs = "list(range(1, p.ndim))" if torch_layout else "0"
    return line + f"\np.data -= p.data.mean({inputs}, keepdim=True)" * change.centred


def program(statements: Mapping[str, str], ranks: Mapping[str, int], lazy: bool) -> list[str]:
    """One loop that gives each parameter `p` of `model` its statement. `ranks` has their axes."""
    first = ["# Run this after a first forward pass, which gives lazy layers their shapes."] * lazy
    loop = "for name, p in model.named_parameters():"
    return ["import torch", "", *first, loop, *branches(statements, ranks)]
