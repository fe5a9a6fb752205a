"""One forward and one backward pass, as a Trace."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from ....arrays import Array
from ....errors import InputError
from ....names import module_of, named
from ...common.inputs import dtype_name
from ...common.kernels import row_sizes
from ...common.lapses import Lapses
from ...common.outputs import Output, estimated, logits_in, nothing_to_measure, some_rows
from ...trace import CrossEntropy, Objective, Parameter, Trace
from ...user_errors import as_input_error
from .. import losses
from ..inputs import TorchInputs, dtype_of, looks_up
from ..restore import Guard
from ..values import array_of, buffers_of, fields_of, measurable, moments, tensors_in
from ..weights import Weights
from . import gradients
from .flow import version_of
from .meter import Meter
from .recorder import Recorder
from .watchers import NanSources, ZeroBuffers, unregistered


@dataclass(frozen=True)
class Measuring:
    seed: int
    histograms: bool
    weights: Weights = field(default_factory=Weights)
    input_gradient: bool = True
    """Whether to take the input's gradient, though the user's own pass may not."""
    vigilant: bool = False
    """Whether to look for the operation that makes each nan."""


class BorrowedGradientError(Exception):
    """Some gradients may exist only because initx has asked for the input's."""


@np.errstate(all="ignore")  # overflow is a result here, not an accident
def measure(model: nn.Module, inputs: TorchInputs, guard: Guard, how: Measuring) -> Trace:
    """The pass may change both the model and the inputs."""
    fed = filter(measurable, tensors_in([inputs.args, inputs.kwargs]))
    largest = max((moments(array_of(x)).std for x in fed), default=0.0)
    given = leaf = inputs.first
    if given.is_floating_point() and how.input_gradient:
        leaf = given.detach().requires_grad_()  # the model gets a copy, to work on in place
        inputs = inputs.mapped(lambda tensor: leaf.clone() if tensor is given else tensor)
    # Before the pass, which may update them.
    held, audited = buffers_of(model), how.weights.audited
    buffers = tuple(audited(n, x) for n, x in held.items() if measurable(x) or not x.ndim)
    zero_buffers = ZeroBuffers(held, {buffer.name for buffer in buffers if not buffer.values.zero})

    lapses, nan_sources = Lapses(), NanSources()
    with ExitStack() as hooks:
        meter = Meter(len(leaf) if leaf.ndim else 1, how.histograms, hooks, lapses)
        watching = nan_sources if how.vigilant else None
        recorder = Recorder(model, lapses, meter, zero_buffers, watching)
        starts, objective, estimate = _forward(model, inputs, guard, recorder)
        if leaf.requires_grad and not given.requires_grad and gradients.borrows(starts, leaf):
            raise BorrowedGradientError
        reached = frozenset(layer for tensor in starts for layer in recorder.flow[tensor].layers)
        for tensor in starts:
            nan_sources.reached(tensor)
        if objective.losses:
            starts = [losses.summed_loss(starts)]
        loss = float(starts[0].detach()) if objective.losses else None
        starts = [tensor for tensor in starts if tensor.requires_grad]
        if loss is None:
            seeds = losses.projections(starts, how.seed)
        else:
            seeds = [torch.ones_like(start) for start in starts]

        tensors = {name: p for name, p in recorder.flow.parameters.items() if not is_lazy(p)}
        trainable = {name: p for name, p in tensors.items() if p.requires_grad}
        strays = unregistered(model)
        uses = {use.name: use for layer in recorder.layers for use in layer.weights}
        recurrences = lapses.attempt("a recurrence", "", tuple, recorder.recurrences.found()) or ()
        also = [leaf] if leaf.requires_grad else []
        hooks.enter_context(how.weights.in_reach())
        meter.listening = True
        with as_input_error(lambda: "in the backward pass"):
            found = gradients.of(trainable | strays, starts, seeds, also)
        meter.listening = False
        weights = {name: p for name, p in trainable.items() if name in uses}
        again = starts, seeds, weights, found, meter.precision
        rounding = lapses.attempt("rounding error", "", gradients.only_rounding, *again) or set()
        del starts, again  # and the graph with them
    _require_seen(recorder.elsewhere, found)

    cross_entropy, aliases = recorder.cross_entropy or estimate, _aliases(model)
    heads = recorder.layers[cross_entropy.layer].weights if cross_entropy else ()

    def values_of(name: str) -> Array:
        return array_of(how.weights.values(tensors[name]))

    parameters = {}
    for name, tensor in tensors.items():
        use = uses.get(name)
        listed = use and use.layout == "torch" and (use.role == "table" or use in heads)
        stored = audited(name, tensor, use.layout if use else "torch")
        parameters[name] = Parameter(
            stored,
            tensor.requires_grad,
            found[name].moments if name in found else None,
            name in rounding,
            row_sizes(values_of(name), stored.kernel) if listed and measurable(tensor) else None,
            aliases=tuple(aliases[id(tensor)][1:]),
            updates=version_of(tensor),
        )
    trace = Trace(
        tuple(recorder.layers),
        reached,
        parameters,
        buffers,
        loss,
        cross_entropy,
        dtype_name(dtype_of(model)),
        largest,
        objective,
        recurrences,
        zero_buffers.found(model),
        nan_sources.found,
        tuple(name for name in strays if name in found),
        guard.checkpoints.severed,
        lapses.notes,
        tuple(recorder.comparisons.found),
        recorder.exponents,
        recorder.reordered and inputs.first is inputs.arrays[0] and not _is_graph(inputs, model),
        classes=classes_of(model),
        streamed=how.weights.initializer is not None,
    )
    meter.gauge.weights(trace, values_of)
    return trace


def _forward(
    model: nn.Module, inputs: TorchInputs, guard: Guard, recorder: Recorder
) -> tuple[list[Tensor], Objective, CrossEntropy | None]:
    """The outputs that the backward pass starts from, what they are, and any logits' loss.

    The other outputs are let go, since logits are large.
    """
    failure = as_input_error(lambda: _doing(model, inputs, recorder.frame.name))
    with failure, guard, recorder.recording(inputs.first, inputs.arrays):
        output = inputs.through(model)
    outputs, layers = losses.outputs_of(output), recorder.layers
    if not outputs or len(layers) == 1:
        raise nothing_to_measure(type(output).__name__)
    ends = [recorder.flow[tensor].last for tensor in outputs]
    own = losses.own_losses(output, outputs, ends)
    starts = [outputs[index] for index in own] or outputs

    named = fields_of(output).get("logits")
    index = next((i for i, tensor in enumerate(outputs) if tensor is named), 0)
    logits, parameters = outputs[index], recorder.flow.parameters
    tables = {len(parameters[use.name]) for x in layers if x.signal for use in x.using("table")}
    returned = Output("logits" if logits is named else "", tuple(logits.shape), ends[index])
    if not (found := logits_in(returned, layers, tables, tuple(inputs.first.shape))):
        return starts, Objective(own), None
    axis, layer, guessed = found
    rows = array_of(some_rows(logits.detach().movedim(axis, -1)))
    return starts, Objective(own, (index, axis)), estimated(rows, layer, guessed)


def _require_seen(elsewhere: Collection[str], learning: Iterable[str]) -> None:
    """`elsewhere` are the modules that ran on other threads only."""
    if unseen := next((name for name in learning if module_of(name) in elsewhere), None):
        raise InputError(
            f"{named(module_of(unseen))} runs on another thread, where initx cannot follow "
            "it; check a model that calls its layers itself"
        )


def _doing(model: nn.Module, inputs: TorchInputs, module: str) -> str:
    where = f"in {named(module)}" if module else "in the forward pass"
    tables = inputs.first.is_floating_point() and looks_up(model)
    hint = " (token ids need --vocabulary)" if tables and len(inputs.arrays) == 1 else ""
    return f"{where} on input {inputs}{hint}"


def _aliases(model: nn.Module) -> dict[int, list[str]]:
    """Every name of each parameter, by its id."""
    names = defaultdict(list)
    for name, tensor in model.named_parameters(remove_duplicate=False):
        names[id(tensor)].append(name)
    return names


def _is_graph(inputs: TorchInputs, model: nn.Module) -> bool:
    """Whether the rows are nodes, which an adjacency matrix or a list of edges connects."""
    first = inputs.first
    others = (x for x in (*inputs.arrays, *model.buffers()) if x is not first and x.ndim == 2)
    nodes = first.ndim == 2 and first.is_floating_point()
    return nodes and any(x.shape == (len(first),) * 2 or len(x) == 2 for x in others)


def classes_of(model: nn.Module) -> dict[str, str]:
    """But for the bare modules, and initx's own, that only stand in for the user's."""
    kinds = {name: type(module) for name, module in model.named_modules()}
    return {
        name: kind.__name__
        for name, kind in kinds.items()
        if kind is not nn.Module and not kind.__module__.startswith("initx.")
    }
