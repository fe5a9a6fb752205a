"""One forward and one backward pass, as a Trace."""

from contextlib import ExitStack
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from ...checkpoints import tensors as audit
from ...checkpoints.summary import Summary, blocks_of, summarize
from ...errors import InputError, quoted
from ...kernel import Kernel
from ...results.histogram import Histogram
from ...results.statistics import Moments
from ..trace import CrossEntropy, Parameter, Trace
from ..user_errors import as_input_error
from . import losses
from .inputs import Inputs, dtype_name, dtype_of, looks_up
from .meter import Meter
from .recorder import Recorder
from .values import array_of, measurable, moments, storage_of


@np.errstate(all="ignore")  # overflow is a result here, not an accident
def measure(model: nn.Module, inputs: Inputs, seed: int, histograms: bool = False) -> Trace:
    """The pass may change both the model and the inputs."""
    real = [tensor for tensor in inputs.tensors if measurable(tensor)]
    largest = max((moments(array_of(tensor)).std for tensor in real), default=0.0)
    leaf = inputs.first
    if leaf.is_floating_point():  # a copy of the leaf, so that the model can work in place
        inputs = inputs.mapped(lambda t: t.requires_grad_().clone() if t is leaf else t)
    # Before the pass, which may update them.
    buffers = tuple(_audited(name, b) for name, b in model.named_buffers() if measurable(b))

    with ExitStack() as hooks:
        meter = Meter(len(leaf) if leaf.ndim else 1, histograms, hooks)
        recorder = Recorder(model, meter)
        failure = as_input_error(lambda: _forward(model, inputs, recorder.running))
        with failure, recorder.recording(inputs.first, inputs.tensors):
            output = model(*inputs.args, **inputs.kwargs)
        outputs = losses.outputs_of(output)
        if not outputs or len(recorder.layers) == 1:
            raise InputError(
                f"the model returns {quoted(type(output).__name__)} and computes no new "
                "real floating-point tensor for it, so there is nothing to measure"
            )
        loss = _own_loss(output, outputs, recorder)
        cross_entropy = recorder.cross_entropy or _of_logits(output, outputs, recorder)
        starts = outputs if loss is None else [loss]
        reached = frozenset(layer for tensor in starts for layer in recorder.flow[tensor].layers)
        del output, outputs  # logits are large, and the backward pass does not need them

        meter.listening = True
        starts = [tensor for tensor in starts if tensor.requires_grad]
        first = losses.projections(starts, seed) if loss is None else None
        with as_input_error(lambda: "in the backward pass"):
            gradients = _backward(model, leaf, starts, first, hooks)

    layers = tuple(recorder.layers)
    layouts = {use.name: use.layout for layer in layers for use in layer.using("matrix")}
    parameters = {
        name: _parameter(name, tensor, layouts.get(name, "torch"), gradients.get(name))
        for name, tensor in model.named_parameters()
        if not is_lazy(tensor)
    }
    value = None if loss is None else float(loss.detach())
    dtype = str(dtype_of(model)).removeprefix("torch.")
    trace = Trace(
        layers,
        reached,
        parameters,
        buffers,
        value,
        cross_entropy,
        dtype,
        not leaf.is_floating_point(),
        largest,
    )
    _weigh(trace, dict(model.named_parameters()), histograms)
    return trace


def _forward(model: nn.Module, inputs: Inputs, module: str) -> str:
    where = f"in {audit.named(module)}" if module else "in the forward pass"
    tables = inputs.first.is_floating_point() and looks_up(model)
    hint = " (token ids need --vocabulary)" if tables and len(inputs.tensors) == 1 else ""
    return f"{where} on input {inputs}{hint}"


def _own_loss(output: object, outputs: list[Tensor], recorder: Recorder) -> Tensor | None:
    """An output called loss, or a scalar computed from the main output; not a side penalty."""
    if (named := losses.named_output(output, "loss")) is not None:
        loss = named.mean()
        recorder.flow[loss] = recorder.flow[named]
        return loss
    main = next((tensor for tensor in outputs if tensor.ndim), None)
    last = -1 if main is None else max(recorder.flow[main].layers, default=-1)
    for tensor in outputs:
        after = max(recorder.flow[tensor].layers, default=-1) >= last
        if not tensor.ndim and after and (tensor.requires_grad or main is None):
            return tensor
    return None


def _of_logits(output: object, outputs: list[Tensor], recorder: Recorder) -> CrossEntropy | None:
    """Logits are called so, come from a log-softmax, or have a column for each input token."""
    named = losses.named_output(output, "logits")
    logits = outputs[0] if named is None else named
    layer = recorder.layers[max([0, *recorder.flow[logits].layers])]
    tables = [use for used in recorder.layers if used.signal for use in used.using("table")]
    vocabularies = {len(recorder.flow.parameters[use.name]) for use in tables}
    predicts = bool(layer.using("matrix")) and logits.ndim > 1 and logits.shape[-1] in vocabularies
    if named is not None or predicts or layer.log_softmax:
        return losses.estimated(logits, layer.index)
    return None


def _backward(
    model: nn.Module,
    leaf: Tensor,
    starts: list[Tensor],
    first: list[Tensor] | None,
    hooks: ExitStack,
) -> dict[str, Moments]:
    """`autograd.grad` leaves every `.grad` alone, and runs no optimizer hooked to one."""
    gradients: dict[str, Moments] = {}

    def take(name: str, gradient: Tensor | None) -> Tensor | None:
        if gradient is None or not gradient.numel():
            return None
        gradients[name] = moments(array_of(gradient))
        # A single number in its place, so that the gradients never pile up.
        return None if gradient.is_sparse else gradient.new_zeros(()).expand_as(gradient)

    wanted = [leaf] if leaf.requires_grad else []
    for name, parameter in model.named_parameters():
        if parameter.requires_grad and not is_lazy(parameter):
            wanted.append(parameter)
            hooks.enter_context(parameter.register_hook(partial(take, name)))  # type: ignore[no-untyped-call]
    if starts and wanted:
        torch.autograd.grad(starts, wanted, first, allow_unused=True)
    return gradients


def _audited(name: str, tensor: Tensor, layout: str = "torch") -> audit.Tensor:
    values = summarize(blocks_of(array_of(tensor))) if storage_of(tensor) else Summary()
    return audit.Tensor(name, Kernel(tuple(tensor.shape), layout), dtype_name(tensor), values)


def _parameter(name: str, tensor: Tensor, layout: str, gradient: Moments | None) -> Parameter:
    repeats = False
    if measurable(tensor) and tensor.ndim > 1 and min(tensor.shape[:2]) > 1:
        rows = tensor.detach().mT if layout == "keras" else tensor.detach()
        repeats = torch.equal(rows[0], rows[1]) and bool((rows == rows[0]).all())
    return Parameter(_audited(name, tensor, layout), tensor.requires_grad, gradient, repeats)


def _weigh(trace: Trace, tensors: dict[str, nn.Parameter], histograms: bool) -> None:
    """Gives each layer the figures of its weight, which many layers may share."""
    counted: dict[str, Histogram] = {}
    for layer in trace.layers:
        if weight := trace.weight(layer):
            name = weight.tensor.name
            values = weight.tensor.values
            layer.figures["weight_std"] = values.std if values.finite == values.size else np.inf
            if weight.gradient:
                layer.figures["weight_gradient_std"] = weight.gradient.std
            if histograms and measurable(tensors[name]):
                if name not in counted:
                    counted[name] = Histogram.of(array_of(tensors[name]))
                layer.histograms["weight"] = counted[name]
