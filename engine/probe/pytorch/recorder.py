"""Turns a forward pass into layers, in the order in which their outputs appear.

A module without children is one layer. Inside any other module, each function that applies a
parameter or a nonlinearity, or adds two paths, is one; so is the module's output if it is a new
tensor. Hooks see the modules. A function mode sees the rest, and how it is all wired.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.nn.utils.parametrize import is_parametrized
from torch.overrides import TorchFunctionMode

from ...errors import InputError
from ..trace import OTHER_INPUTS, CrossEntropy, Layer, Use
from . import functions, losses
from .curves import Curves
from .flow import Flow, Origin, version_of
from .meter import Meter
from .values import measurable, storage_of, tensors_in

MAX_LAYERS = 20_000

_SET_REQUIRES_GRAD = Tensor.requires_grad.__set__  # type: ignore[attr-defined]


@dataclass
class _Call:
    """A module whose forward is running."""

    name: str
    leaf: bool
    layer: Layer
    """For a leaf, the layer that its functions add up to. Else the latest of their own."""
    result: tuple[int, int] | None = None
    """The storage and the size of the last nonlinearity's, or that latest function's, result."""


class Recorder(TorchFunctionMode):
    def __init__(self, model: nn.Module, meter: Meter) -> None:
        self.layers: list[Layer] = []
        self.flow = Flow()
        self._curves = Curves()
        self.cross_entropy: CrossEntropy | None = None
        self._model, self._meter = model, meter
        self._calls: list[_Call] = []
        self._own_work = False

    @property
    def running(self) -> str:
        """The innermost module that has not returned: after an exception, the one that raised."""
        return self._calls[-1].name if self._calls else ""

    @contextmanager
    def recording(self, first: Tensor, others: Sequence[Tensor]) -> Iterator[None]:
        self.flow.add_parameters(self._model)
        for tensor in others:
            self.flow[tensor] = Origin(frozenset({OTHER_INPUTS}), signal=True)
        self._add(Layer("input"), [first], Origin(signal=True))
        self._calls = [_Call("", False, Layer(""))]
        with ExitStack() as hooks:
            for name, module in _modules(self._model):
                leaf = bool(name) and not _children(module)
                hooks.enter_context(
                    module.register_forward_pre_hook(partial(self._enter, name, leaf))
                )
                hooks.enter_context(module.register_forward_hook(partial(self._leave, name)))
            with self:
                yield

    def _enter(self, name: str, leaf: bool, module: nn.Module, args: object) -> None:
        self._calls.append(_Call(name, leaf, Layer(name)))

    def _leave(self, name: str, module: nn.Module, args: object, output: object) -> None:
        while (call := self._calls.pop()).name != name:
            pass  # the model caught an exception from a module that therefore never returned
        self._own_work = True
        try:
            self._returned(call, type(module).__name__, output)
        finally:
            self._own_work = False

    def _returned(self, call: _Call, kind: str, output: object) -> None:
        tensors = [tensor for tensor in tensors_in(output) if measurable(tensor) and tensor.ndim]
        if not tensors:
            return
        main, layer = tensors[0], call.layer
        is_result = call.result == (storage_of(main), main.numel())
        if is_result and not call.leaf and self.flow[main].layers == {layer.index}:
            if call.name:  # the module says more than its last function does
                layer.name = call.name
        elif self.flow.layer_of(main) is not None or isinstance(main, nn.Parameter):
            return
        elif call.leaf:
            curve = None if layer.weights or layer.normalizes else self._curves.of(main)
            if not is_result:  # what the module returns is not its last known nonlinearity
                layer.activation = curve.profile(kind) if curve else None
                layer.figures.pop("preactivation_std", None)
                layer.histograms.pop("preactivation", None)
            self._add(layer, tensors, self.flow[main])
        else:
            self._add(Layer(call.name or "output"), [main], self.flow[main])

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, spelling = kwargs or {}, functions.name_of(func)
        if self._own_work:
            return func(*args, **kwargs)
        if func == _SET_REQUIRES_GRAD and not args[0].is_leaf:
            return None  # it would be a leaf, had the probe not asked for the input's gradient
        name, call = spelling.strip("_"), self._calls[-1]
        operands = functions.read(name, args, kwargs)
        origins = [self.flow.carried(operand) for operand in operands]
        origin = Origin.of(origins)
        layer = call.layer if call.leaf else Layer(f"{call.name}.{name}()".lstrip("."))
        activates = name in functions.ACTIVATIONS and origin.signal
        if activates:  # now, since it may work in place
            self._meter.preactivation(layer, operands[0], self._source(operands[0]))

        curve = self._curves.extend(name, func, args, kwargs) if origin.signal else None

        result = func(*args, **kwargs)

        results = list(tensors_in(result))
        targets = functions.written(spelling, args, kwargs)
        self._spread(origin, operands, results, targets)
        for tensor in results[:1] if curve else targets:
            self._curves.set(tensor, curve)
        if not results or not measurable(results[0]):
            return result
        if name in functions.CROSS_ENTROPIES and origin.signal and self.cross_entropy is None:
            logits = max(origins[0].layers, default=0)
            self.cross_entropy = losses.computed(name, operands, kwargs, results[0], max(logits, 0))
        uses = self._uses(layer, name, operands, origins, results[0])
        layer.uses += uses
        if activates and curve:
            layer.activation = curve.profile(name)
        layer.log_softmax = name == "log_softmax" or layer.log_softmax
        layer.normalizes |= origin.signal and functions.normalizes(name)
        layer.stale |= name == "batch_norm" and not kwargs.get("training", True)
        merges = name in functions.ADDITIONS and _two_paths(operands, origins)
        layer.merges |= merges
        if name.startswith("dropout") and kwargs.get("training"):
            call.layer.dropout = kwargs.get("p", 0.0)
        if call.leaf and activates:
            call.result = storage_of(results[0]), results[0].numel()
        elif (
            not call.leaf and (uses or activates or merges or layer.log_softmax) and results[0].ndim
        ):
            if layer.weights:
                layer.name = layer.weights[0].name.removesuffix(".weight")
            elif merges and "(" not in (branch := self.layers[max(origin.layers)].name):
                layer.name = f"{layer.name[:-1]}{branch})"  # a loop's sums are told by their terms
            self._add(layer, [tensor for tensor in results if measurable(tensor)], origin)
            call.layer, call.result = layer, (storage_of(results[0]), results[0].numel())
        return result

    def _spread(
        self, origin: Origin, operands: list[Tensor], results: list[Tensor], targets: list[Tensor]
    ) -> None:
        for tensor in results:
            if not any(tensor is operand for operand in operands):
                self.flow[tensor] = origin
        for target in targets:
            for changed in (target, target._base):
                if changed is not None and not isinstance(changed, nn.Parameter):
                    self.flow[changed] = Origin.of([origin, self.flow[changed]])

    def _uses(
        self, layer: Layer, name: str, operands: list[Tensor], origins: list[Origin], result: Tensor
    ) -> list[Use]:
        pairs = list(zip(operands, origins, strict=True))
        seen = next((operand for operand, origin in pairs if origin.signal), None)
        if functions.is_layer(name):
            pairs = pairs[1:]  # the data, even if it is made of parameters
        elif seen is None:
            return []
        uses = []
        made_of = [(operand, origin.parameters) for operand, origin in pairs if origin.parameters]
        for position, (operand, parameters) in enumerate(made_of):
            role = functions.role(name, operand, position)
            if role is None or not measurable(operand):
                continue
            zero = not operand[(0,) * operand.ndim] and not operand.any()
            for source in sorted(parameters):
                parameter = self.flow.parameters[source]
                direct = storage_of(operand) == storage_of(parameter) or (
                    len(parameters) == 1 and operand.dtype != parameter.dtype
                )
                use = Use(source, role, direct, zero)
                if role == "matrix":
                    fan_in = functions.fan_in(name, operand, seen, result)
                    layout = functions.layout(name, parameter, operand, seen)
                    curve = None if seen is None else self._curves.of(seen)
                    activation = curve.profile("its activation") if curve else None
                    use = replace(use, fan_in=fan_in, layout=layout, activation=activation)
                uses.append(use)
        if any(use.role == "matrix" for use in uses):
            second = name.startswith("conv") and result.ndim > 2
            self._meter.channels = result.shape[1] if second else None
            if seen is not None and math.isnan(layer.seen_rms):
                self._meter.seen(layer, seen, self._source(seen))
        return uses

    def _source(self, tensor: Tensor) -> Layer | None:
        index = self.flow.layer_of(tensor)
        return None if index is None else self.layers[index]

    def _add(self, layer: Layer, tensors: list[Tensor], origin: Origin) -> None:
        if len(self.layers) > MAX_LAYERS:
            raise InputError(
                f"the model runs more than the limit of {MAX_LAYERS:,} layers; shorten its input"
            )
        if layer.weights or layer.normalizes or layer.merges:
            self._curves.restart(tensors[0])
        layer.index, layer.parents, layer.signal = len(self.layers), origin.layers, origin.signal
        self.layers.append(layer)
        self._meter.activation(layer, tensors[0])
        # Other outputs count only if this call made them; a module may pass some through.
        own = [tensors[0], *(t for t in tensors[1:] if self.flow.layer_of(t) is None)]
        self._meter.await_gradient(layer, own)
        made = Origin(frozenset({layer.index}), origin.signal, origin.parameters)
        if layer.weights:
            made = replace(made, parameters=frozenset())
        for tensor in own:
            self.flow[tensor] = made
        self.flow[own[0]] = replace(made, version=version_of(own[0]))
        if layer.signal:
            self.flow.latest = layer.index


def _two_paths(operands: list[Tensor], origins: list[Origin]) -> bool:
    """Unlike a sum with a mask or a bias, or of two rotations of one tensor."""
    live = all(
        tensor.requires_grad and o.signal for tensor, o in zip(operands, origins, strict=True)
    )
    return live and len(origins) == 2 and origins[0].layers != origins[1].layers


def _children(module: nn.Module) -> list[nn.Module]:
    """A parametrization computes a weight and is no layer."""
    hidden = module.parametrizations if is_parametrized(module) else None
    return [child for child in module.children() if child is not hidden]


def _modules(model: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    for name, module in model.named_modules():
        if "parametrizations" not in name.split("."):
            yield name, module
