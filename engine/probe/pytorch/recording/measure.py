"""One forward and one backward pass, as a Trace."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.overrides import TorchFunctionMode

from ....arrays import Array
from ....checkpoints import tensors as audit
from ....checkpoints.summary import blocks_of
from ....errors import InputError, quoted
from ....kernel import Kernel
from ...common.outputs import Output, logits_in
from ...trace import CrossEntropy, Layer, Objective, Parameter, Trace
from ...user_errors import as_input_error
from .. import losses
from ..inputs import Inputs, dtype_name, dtype_of, looks_up
from ..values import array_of, buffers_of, fields_of, measurable, moments, storage_of
from . import gradients
from .meter import Meter
from .recorder import Recorder
from .suspects import Spoilers, ZeroBuffers


@np.errstate(all="ignore")  # overflow is a result here, not an accident
def measure(
    model: nn.Module,
    inputs: Inputs,
    guard: TorchFunctionMode,
    seed: int,
    histograms: bool = False,
    vigilant: bool = False,
) -> Trace:
    """The pass may change both the model and the inputs. A `vigilant` one looks for each nan."""
    real = [tensor for tensor in inputs.tensors if measurable(tensor)]
    largest = max((moments(array_of(tensor)).std for tensor in real), default=0.0)
    leaf = inputs.first
    if leaf.is_floating_point():  # a copy of the leaf, so that the model can work in place
        inputs = inputs.mapped(lambda t: t.requires_grad_().clone() if t is leaf else t)
    # Before the pass, which may update them.
    held = buffers_of(model)
    buffers = tuple(_audited(name, buffer) for name, buffer in held.items() if measurable(buffer))
    zero_buffers = ZeroBuffers(held, {buffer.name for buffer in buffers if not buffer.values.zero})

    with ExitStack() as hooks:
        meter = Meter(len(leaf) if leaf.ndim else 1, histograms, hooks)
        spoilers = Spoilers()
        recorder = Recorder(model, meter, zero_buffers, spoilers if vigilant else None)
        failure = as_input_error(lambda: _forward(model, inputs, recorder.running))
        with failure, guard, recorder.recording(inputs.first, inputs.tensors):
            output = model(*inputs.args, **inputs.kwargs)
        outputs, layers = losses.outputs_of(output), tuple(recorder.layers)
        if not outputs or len(layers) == 1:
            raise InputError(
                f"the model returns {quoted(type(output).__name__)} and computes no new "
                "real floating-point tensor for it, so there is nothing to measure"
            )
        ends = [max([0, *recorder.flow[tensor].layers]) for tensor in outputs]
        own = losses.own_losses(output, outputs, ends)
        logits, estimate = _logits(output, outputs, [layers[end] for end in ends], leaf, recorder)
        starts = [outputs[index] for index in own] or outputs
        reached = frozenset(layer for tensor in starts for layer in recorder.flow[tensor].layers)
        for tensor in starts:
            spoilers.reached(tensor)
        starts = [sum(loss.mean() for loss in starts)] if own else starts  # type: ignore[list-item]
        loss = float(starts[0].detach()) if own else None
        del output, outputs  # logits are large, and the backward pass does not need them

        tensors = {name: p for name, p in recorder.flow.parameters.items() if not is_lazy(p)}
        trainable = {name: p for name, p in tensors.items() if p.requires_grad}
        uses = {use.name: use for layer in layers for use in layer.weights}
        starts = [tensor for tensor in starts if tensor.requires_grad]
        seeds = list(map(torch.ones_like, starts)) if own else losses.projections(starts, seed)
        with as_input_error(lambda: "in the backward pass"):
            recurrences = tuple(recorder.recurrences.found())
            meter.listening = True
            with gradients.measured(trainable) as found:
                wanted = [leaf] * leaf.requires_grad + list(trainable.values())
                if starts and wanted:
                    torch.autograd.grad(starts, wanted, seeds, retain_graph=True, allow_unused=True)
            meter.listening = False
            weights = {name: p for name, p in trainable.items() if name in uses}
            rounding = gradients.only_rounding(starts, seeds, weights, found)
        del starts

    cross_entropy = recorder.cross_entropy or estimate
    heads = layers[cross_entropy.layer].weights if cross_entropy else ()
    parameters, names = {}, defaultdict(list)
    for name, tensor in model.named_parameters(remove_duplicate=False):
        names[id(tensor)].append(name)
    for name, tensor in tensors.items():
        use = uses.get(name)
        listed = use and use.layout == "torch" and (use.role == "table" or use in heads)
        parameters[name] = Parameter(
            _audited(name, tensor, use.layout if use else "torch"),
            tensor.requires_grad,
            found.get(name),
            name in rounding,
            _row_sizes(tensor) if listed else None,
            aliases=tuple(names[id(tensor)][1:]),
        )
    trace = Trace(
        *(layers, reached, parameters, buffers, loss, cross_entropy),
        str(dtype_of(model)).removeprefix("torch."),
        largest,
        Objective(own, logits),
        recurrences,
        zero_buffers.found(model),
        spoilers.found,
    )
    meter.gauge.weights(trace, lambda name: array_of(tensors[name]))
    return trace


def _forward(model: nn.Module, inputs: Inputs, module: str) -> str:
    where = f"in {audit.named(module)}" if module else "in the forward pass"
    tables = inputs.first.is_floating_point() and looks_up(model)
    hint = " (token ids need --vocabulary)" if tables and len(inputs.tensors) == 1 else ""
    return f"{where} on input {inputs}{hint}"


def _logits(
    output: object, outputs: list[Tensor], ends: Sequence[Layer], given: Tensor, recorder: Recorder
) -> tuple[tuple[int, int] | None, CrossEntropy | None]:
    """Which output holds logits, along which axis, and the loss that they would give."""
    named = next((v for k, v in fields_of(output).items() if k == "logits"), None)
    index = next((i for i, tensor in enumerate(outputs) if tensor is named), 0)
    logits, layers, parameters = outputs[index], recorder.layers, recorder.flow.parameters
    tables = {len(parameters[use.name]) for x in layers if x.signal for use in x.using("table")}
    returned = Output("logits" * (logits is named), tuple(logits.shape), ends[index].index)
    if not (found := logits_in(returned, layers, tables, tuple(given.shape))):
        return None, None
    axis, layer, guessed = found
    return (index, axis), losses.estimated(logits.movedim(axis, -1), layer, guessed)


def _audited(name: str, tensor: Tensor, layout: str = "torch") -> audit.Tensor:
    blocks = blocks_of(array_of(tensor)) if storage_of(tensor) else ()
    return audit.Tensor.of(name, Kernel(tuple(tensor.shape), layout), dtype_name(tensor), blocks)


def _row_sizes(tensor: Tensor) -> Array | None:
    if tensor.ndim != 2 or not measurable(tensor):
        return None
    return array_of(torch.linalg.vector_norm(tensor.detach(), dim=1)) / math.sqrt(tensor.shape[1])
