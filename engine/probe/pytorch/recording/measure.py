"""One forward and one backward pass, as a Trace."""

from collections import defaultdict
from contextlib import ExitStack

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.overrides import TorchFunctionMode

from ....checkpoints import tensors as audit
from ....checkpoints.summary import blocks_of
from ....kernel import Kernel
from ...common.inputs import dtype_name
from ...common.kernels import row_sizes
from ...common.outputs import Output, estimated, logits_in, nothing_to_measure, some_rows
from ...trace import CrossEntropy, Objective, Parameter, Trace
from ...user_errors import as_input_error
from .. import losses
from ..inputs import TorchInputs, dtype_of, looks_up
from ..values import array_of, buffers_of, fields_of, measurable, moments, storage_of
from . import gradients
from .meter import Meter
from .recorder import Recorder
from .suspects import Spoilers, ZeroBuffers, unregistered


@np.errstate(all="ignore")  # overflow is a result here, not an accident
def measure(
    model: nn.Module,
    inputs: TorchInputs,
    guard: TorchFunctionMode,
    seed: int,
    histograms: bool,
    vigilant: bool,
) -> Trace:
    """The pass may change both the model and the inputs. A `vigilant` one looks for each nan."""
    largest = max((moments(array_of(x)).std for x in inputs.arrays if measurable(x)), default=0.0)
    leaf = inputs.first
    if leaf.is_floating_point():  # a copy of the leaf, so that the model can work in place
        inputs = inputs.mapped(lambda t: t.requires_grad_().clone() if t is leaf else t)
    # Before the pass, which may update them.
    held = buffers_of(model)
    buffers = tuple(_audited(name, buffer) for name, buffer in held.items() if measurable(buffer))
    zero_buffers = ZeroBuffers(held, {buffer.name for buffer in buffers if not buffer.values.zero})

    with ExitStack() as hooks:
        meter, spoilers = Meter(len(leaf) if leaf.ndim else 1, histograms, hooks), Spoilers()
        recorder = Recorder(model, meter, zero_buffers, spoilers if vigilant else None)
        starts, objective, estimate = _forward(model, inputs, guard, recorder)
        reached = frozenset(layer for tensor in starts for layer in recorder.flow[tensor].layers)
        for tensor in starts:
            spoilers.reached(tensor)
        if objective.losses:
            starts = [losses.summed_loss(starts)]
        loss = float(starts[0].detach()) if objective.losses else None
        starts = [tensor for tensor in starts if tensor.requires_grad]
        seeds = (
            losses.projections(starts, seed) if loss is None else [*map(torch.ones_like, starts)]
        )

        tensors = {name: p for name, p in recorder.flow.parameters.items() if not is_lazy(p)}
        trainable = {name: p for name, p in tensors.items() if p.requires_grad}
        strays = unregistered(model)
        uses = {use.name: use for layer in recorder.layers for use in layer.weights}
        with as_input_error(lambda: "in the backward pass"):
            recurrences = tuple(recorder.recurrences.found())
            meter.listening = True
            found = gradients.of(trainable | strays, starts, seeds, [leaf] * leaf.requires_grad)
            meter.listening = False
            weights = {name: p for name, p in trainable.items() if name in uses}
            rounding = gradients.only_rounding(starts, seeds, weights, found)
        del starts  # and the graph with them

    cross_entropy, aliases = recorder.cross_entropy or estimate, _aliases(model)
    heads = recorder.layers[cross_entropy.layer].weights if cross_entropy else ()
    parameters = {}
    for name, tensor in tensors.items():
        use = uses.get(name)
        listed = use and use.layout == "torch" and (use.role == "table" or use in heads)
        audited = _audited(name, tensor, use.layout if use else "torch")
        parameters[name] = Parameter(
            audited,
            tensor.requires_grad,
            found.get(name),
            name in rounding,
            row_sizes(array_of(tensor), audited.kernel) if listed and measurable(tensor) else None,
            aliases=tuple(aliases[id(tensor)][1:]),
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
        spoilers.found,
        tuple(name for name in strays if name in found),
    )
    meter.gauge.weights(trace, lambda name: array_of(tensors[name]))
    return trace


def _forward(
    model: nn.Module, inputs: TorchInputs, guard: TorchFunctionMode, recorder: Recorder
) -> tuple[list[Tensor], Objective, CrossEntropy | None]:
    """The outputs that the backward pass starts from, what they are, and any logits' loss.

    The other outputs are let go, since logits are large.
    """
    failure = as_input_error(lambda: _doing(model, inputs, recorder.running))
    with failure, guard, recorder.recording(inputs.first, inputs.arrays):
        output = model(*inputs.args, **inputs.kwargs)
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
    returned = Output("logits" * (logits is named), tuple(logits.shape), ends[index])
    if not (found := logits_in(returned, layers, tables, tuple(inputs.first.shape))):
        return starts, Objective(own), None
    axis, layer, guessed = found
    rows = array_of(some_rows(logits.detach().movedim(axis, -1)))
    return starts, Objective(own, (index, axis)), estimated(rows, layer, guessed)


def _doing(model: nn.Module, inputs: TorchInputs, module: str) -> str:
    where = f"in {audit.named(module)}" if module else "in the forward pass"
    tables = inputs.first.is_floating_point() and looks_up(model)
    hint = " (token ids need --vocabulary)" if tables and len(inputs.arrays) == 1 else ""
    return f"{where} on input {inputs}{hint}"


def _aliases(model: nn.Module) -> dict[int, list[str]]:
    """Every name of each parameter, by its id."""
    names = defaultdict(list)
    for name, tensor in model.named_parameters(remove_duplicate=False):
        names[id(tensor)].append(name)
    return names


def _audited(name: str, tensor: Tensor, layout: str = "torch") -> audit.Tensor:
    blocks = blocks_of(array_of(tensor)) if storage_of(tensor) else ()
    return audit.Tensor.of(
        name, Kernel(tuple(tensor.shape), layout), dtype_name(tensor.dtype), blocks
    )
