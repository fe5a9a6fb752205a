"""A plan as a few lines of PyTorch."""

import math
from collections.abc import Mapping

from ...checkpoints.tensors import garbage, some
from ...kernel import Kernel
from ..common.branches import branches
from ..plan import Change, Fill, Orthogonalize, Patch, Plan, Rows, Scale
from ..trace import Trace, Use


def code_of(plan: Plan, trace: Trace, lazy: bool) -> str:
    uses = {use.name: use for x in reversed(trace.layers) for use in x.using("matrix")}
    shapes = {name: parameter.tensor.kernel for name, parameter in trace.parameters.items()}
    statements = {n: _statement(c, shapes[n], uses.get(n)) for n, c in plan.changes.items()}
    lines = ["import torch", ""]
    if lazy:
        lines.append("# Run this after a first forward pass, which gives lazy layers their shapes.")
    lines += loop(statements, {name: len(kernel.shape) for name, kernel in shapes.items()})
    tensors = [*trace.buffers, *(parameter.tensor for parameter in trace.parameters.values())]
    raw = any(map(garbage, tensors)) and not any(
        isinstance(c, Patch) for c in plan.changes.values()
    )
    if raw and any("running_" in buffer.name for buffer in trace.buffers):
        lines += [
            "for module in model.modules():",
            '    if hasattr(module, "reset_running_stats"):',
            "        module.reset_running_stats()",
        ]
    if raw and (buffers := [b.name for b in trace.buffers if "running_" not in b.name]):
        lines.append(f"# Buffers may be raw memory too; compute them again: {some(buffers)}.")
    return "\n".join(lines)


def _statement(change: Change, kernel: Kernel, use: Use | None) -> str:
    """By PyTorch's own fan-in where that is the true one, so that one line serves many shapes."""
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
            old = (
                f"p.data[:{start}]"
                if stop == kernel.shape[0]
                else f"torch.cat([p.data[:{start}], p.data[{stop}:]])"
            )
            return (
                f"old, new = {old}, "
                f"p.data[{start}:{stop}]\nnew.normal_().mul_(old.std(0)).add_(old.mean(0))"
            )
    torch_layout = kernel.layout == "torch" and len(kernel.shape) > 1
    if not (change.gain and torch_layout and use and kernel.fan_in == use.fan_in):
        line = f"torch.nn.init.normal_(p, std={change.std:.3g})"
    elif nonlinearity := {"1.41": "relu", "1": "linear"}.get(f"{change.gain:.3g}"):
        line = f'torch.nn.init.kaiming_normal_(p, nonlinearity="{nonlinearity}")'
    else:
        line = f"torch.nn.init.normal_(p, std={change.gain:.3g} / p[0].numel() ** 0.5)"
    inputs = "list(range(1, p.ndim))" if torch_layout else "0"
    return line + f"\np.data -= p.data.mean({inputs}, keepdim=True)" * change.centred


def loop(statements: Mapping[str, str], ranks: Mapping[str, int]) -> list[str]:
    """One loop that gives each parameter `p` of `model` its statement. `ranks` has their axes."""
    return ["for name, p in model.named_parameters():", *branches(statements, ranks)]
