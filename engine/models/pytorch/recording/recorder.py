"""Turns a forward pass into layers, in the order in which their outputs appear.

A module without children is one layer. Inside any other module, each function that applies a
parameter or a nonlinearity, adds two paths or takes a softmax is one; so is the module's output if
it is a new tensor. Hooks see the modules. A function mode sees the rest, and how it is all wired.
"""

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch._C import DisableTorchFunction
from torch.nn.utils.parametrize import is_parametrized
from torch.overrides import TorchFunctionMode

from ...trace import OTHER_INPUTS, CrossEntropy, Layer, Use
from .. import functions, losses
from ..values import measurable, storage_of, tensors_in
from .curves import TensorCurve, TensorCurves
from .flow import Flow, Invocation, Origin, version_of
from .meter import Meter
from .recurrences import Recurrences
from .softmaxes import Softmaxes
from .suspects import Spoilers, ZeroBuffers, summed

_SET_REQUIRES_GRAD = Tensor.requires_grad.__set__  # type: ignore[attr-defined]


@dataclass
class _Module:
    """A module whose forward is running."""

    name: str
    leaf: bool
    layer: Layer
    """For a leaf, the layer that its functions add up to. Else the latest of their own."""
    result: Tensor | None = None
    """What its last nonlinearity, or that latest function, made. Holding it keeps its address."""

    def made_last(self, tensor: Tensor) -> bool:
        """Whether a tensor is that result, or a view of all of it."""
        last = self.result
        return last is not None and (storage_of(last), last.numel()) == (
            storage_of(tensor),
            tensor.numel(),
        )


class Recorder(TorchFunctionMode):
    def __init__(
        self, model: nn.Module, meter: Meter, zero_buffers: ZeroBuffers, spoilers: Spoilers | None
    ) -> None:
        self.layers: list[Layer] = []
        self.flow = Flow()
        self.cross_entropy: CrossEntropy | None = None
        self.recurrences = Recurrences()
        self._zero_buffers = zero_buffers
        self._model, self._meter, self._spoilers = model, meter, spoilers
        self._curves, self._softmaxes = TensorCurves(), Softmaxes()
        self._parts: dict[object, list[Layer]] = defaultdict(list)
        """The activations along each curve, by its root."""
        self._summed: tuple[str, float] | None = None
        self._running: list[_Module] = []
        self._thread = threading.get_ident()
        self._threads: dict[str, set[int]] = defaultdict(set)

    @property
    def elsewhere(self) -> set[str]:
        """The modules that ran on other threads only, which a function mode does not reach."""
        return {name for name, threads in self._threads.items() if self._thread not in threads}

    @property
    def running(self) -> str:
        """The innermost module that has not returned: after an exception, the one that raised."""
        return self._running[-1].name if self._running else ""

    @contextmanager
    def recording(self, first: Tensor, others: Sequence[Tensor]) -> Iterator[None]:
        self.flow.add_parameters(self._model)
        for tensor in others:
            self.flow[tensor] = Origin(frozenset({OTHER_INPUTS}), signal=True)
        self._add(Layer("input"), [first], Origin(signal=True))
        self._running = [_Module("", False, Layer(""))]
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
        self._threads[name].add(threading.get_ident())
        if threading.get_ident() == self._thread:
            with DisableTorchFunction():
                for tensor in tensors_in(args)[:1]:
                    self._add_composed(tensor)
            self._running.append(_Module(name, leaf, Layer(name)))

    def _leave(self, name: str, module: nn.Module, args: object, output: object) -> None:
        if threading.get_ident() != self._thread:
            return
        while (left := self._running.pop()).name != name:
            pass  # the model caught an exception from a module that therefore never returned
        with DisableTorchFunction():
            self._returned(left, type(module).__name__, output)

    def _returned(self, module: _Module, kind: str, output: object) -> None:
        tensors = [tensor for tensor in tensors_in(output) if measurable(tensor) and tensor.ndim]
        if not tensors:
            return
        main, layer = tensors[0], module.layer
        is_result = module.made_last(main)
        if is_result and not module.leaf and self.flow[main].layers == {layer.index}:
            if module.name:  # the module says more than its last function does
                layer.name = module.name
        elif self.flow.layer_of(main) is not None or isinstance(main, nn.Parameter):
            return
        elif module.leaf:
            curve = None if layer.weights or layer.normalizes else self._curves.of(main)
            if not is_result:  # what the module returns is not its last known nonlinearity
                layer.activation = curve.profile(kind) if curve else None
                layer.figures.pop("preactivation_std", None)
                layer.histograms.pop("preactivation", None)
            self._add(layer, tensors, self.flow[main])
        else:
            self._add(Layer(module.name or "output"), [main], self.flow[main])

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, spelling = kwargs or {}, functions.name_of(func)
        if functions.is_query(func):
            return func(*args, **kwargs)
        if func == _SET_REQUIRES_GRAD and not args[0].is_leaf:
            return None  # it would be a leaf, had the probe not asked for the input's gradient
        if spelling == "linear_cross_entropy":
            with self:
                return losses.unfused(*args, **kwargs)
        with DisableTorchFunction():  # the probe's own work is no part of the pass
            origin, layer, call, curve = self._before(func, args, kwargs)
        result = func(*args, **kwargs)
        with DisableTorchFunction():
            results, targets = tensors_in(result), functions.written(spelling, args, kwargs)
            self._spread(origin, call.operands, results, targets)
            for tensor in results[:1] if curve else targets:
                self._curves.set(tensor, curve)
            if results:
                call.result = results[0]
                self._after(layer, call, origin, results)
        return result

    def _before(
        self, func: Callable[..., Any], args: Any, kwargs: Any
    ) -> tuple[Origin, Layer, Invocation, TensorCurve | None]:
        """What must be taken before a call, which may work in place."""
        name, module = functions.name_of(func).strip("_"), self._running[-1]
        operands = functions.read(name, args, kwargs)
        if operands and (
            name in functions.PRODUCTS or name.startswith(("linear", "conv", "dropout"))
        ):
            self._add_composed(operands[0])
        origins = [self.flow.carried(operand) for operand in operands]
        origin = Origin.of(origins)
        call = Invocation(name, module.name, func, args, kwargs, operands, origins)
        layer = module.layer if module.leaf else Layer(call.label)
        if name in functions.ACTIVATIONS and origin.signal:
            self._meter.preactivation(layer, operands[0], self._source(operands[0]))
        curve = self._curves.extend(name, func, args, kwargs) if origin.signal else None
        return origin, layer, call, curve

    def _after(self, layer: Layer, call: Invocation, origin: Origin, results: list[Tensor]) -> None:
        self._zero_buffers.see(call)
        self._meter.follow_channels(call, results)
        if measurable(call.result) and self._note(layer, call, origin):
            module = self._running[-1]
            if not module.leaf:
                self._add(self._named(layer, origin), list(filter(measurable, results)), origin)
                module.layer = layer
            module.result = call.result

    def _note(self, layer: Layer, call: Invocation, origin: Origin) -> bool:
        """Notes what a call adds to a layer, and says whether it would make one by itself."""
        name, leaf = call.name, self._running[-1].leaf
        if self._spoilers:
            self._spoilers.see(call)
        layer.uses += (uses := self._uses(layer, call))
        if not origin.signal:
            return bool(uses and call.result.ndim) and not leaf
        self.recurrences.see(call, uses)
        self._summed = summed(call, bool(uses)) or self._summed
        if name in functions.CROSS_ENTROPIES and self.cross_entropy is None:
            logits = call.origins[0].last
            self.cross_entropy = losses.computed(
                name, call.operands, call.kwargs, call.result, logits
            )
        for index in call.origins[0].layers - {OTHER_INPUTS} if name in functions.BINARY else ():
            self.layers[index].binary = True
        if name.startswith("dropout") and call.kwargs.get("training"):
            (layer if leaf else self.layers[origin.last]).dropout = call.kwargs.get("p", 0.0)
        curve = self._curves.of(call.result) if name in functions.ACTIVATIONS else None
        if curve:
            layer.activation = curve.profile(name)
            self._parts[curve.root].append(layer)
        softmax = self._softmaxes.see(call, origin)
        layer.softmax = softmax or layer.softmax
        layer.log_softmax |= name == "log_softmax"
        layer.normalizes |= functions.normalizes(name)
        layer.stale |= name == "batch_norm" and not call.kwargs.get("training", True)
        layer.merges |= name in functions.ADDITIONS and self._two_paths(call)
        acts = uses or curve or softmax or layer.merges or layer.log_softmax
        return bool(curve if leaf else acts and call.result.ndim)

    def _two_paths(self, call: Invocation) -> bool:
        """Whether a sum joins two paths, and not a mask, a bias or two rotations of one tensor."""
        paths = [
            origin.layers
            for tensor, origin in zip(call.operands, call.origins, strict=True)
            # What frozen weights make of token ids has no gradient, and is a path all the same.
            if origin.signal
            and (
                tensor.requires_grad or any(self.layers[i].weights for i in origin.layers if i > 0)
            )
        ]
        return len(paths) == len(call.operands) == 2 and paths[0] != paths[1]

    def _add_composed(self, tensor: Tensor) -> None:
        """An activation that is composed in line, such as x·sigmoid(x), is one layer as a whole."""
        module, curve = self._running[-1], self._curves.of(tensor)
        if module.leaf or not curve or not curve.composed or self.flow.layer_of(tensor) is not None:
            return
        if measurable(tensor) and (profile := curve.profile("its activation")):
            for part in self._parts.pop(curve.root, ()):
                part.activation = None
                part.figures.pop("saturated_fraction", None)
            name = f"{module.name}.{curve.steps[-1]}()".lstrip(".")
            self._add(Layer(name, activation=profile), [tensor], self.flow[tensor])

    def _named(self, layer: Layer, origin: Origin) -> Layer:
        """A function's layer is best told by its weights, and a sum in a loop by its term."""
        if layer.weights:
            layer.name = layer.weights[0].name.removesuffix(".weight")
        elif layer.merges and "(" not in (branch := self.layers[max(origin.layers)].name):
            layer.name = f"{layer.name[:-1]}{branch})"
        return layer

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

    def _uses(self, layer: Layer, call: Invocation) -> list[Use]:
        if not any(origin.parameters for origin in call.origins):
            return []
        name, pairs = call.name, list(zip(call.operands, call.origins, strict=True))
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
            zero = role != "shift" and not (operand.detach()[(0,) * operand.ndim] or operand.any())
            for source in sorted(parameters):
                parameter = self.flow.parameters[source]
                direct = storage_of(operand) == storage_of(parameter) or (
                    len(parameters) == 1 and operand.dtype != parameter.dtype
                )
                if role == "matrix":
                    fan_in = functions.fan_in(name, operand, seen, call.result)
                    layout = functions.layout(name, parameter, operand, seen)
                    uses.append(Use(source, role, direct, zero, fan_in, layout))
                else:
                    uses.append(Use(source, role, direct, zero))
        if (
            seen is not None
            and math.isnan(layer.seen_rms)
            and any(x.role == "matrix" for x in uses)
        ):
            self._meter.seen(layer, seen, self._source(seen))
        return uses

    def _source(self, tensor: Tensor) -> Layer | None:
        index = self.flow.layer_of(tensor)
        return None if index is None else self.layers[index]

    def _add(self, layer: Layer, tensors: list[Tensor], origin: Origin) -> None:
        if layer.weights or layer.normalizes or layer.merges:
            self._curves.restart(tensors[0])
        layer.place(len(self.layers), origin.layers, origin.signal)
        self.layers.append(layer)
        layer.summed, self._summed = self._summed, None
        if self._spoilers:
            self._spoilers.reached(tensors[0])
        self._meter.activation(layer, tensors[0])
        # Other outputs count only if this call made them; a module may pass some through.
        own = [tensors[0], *(t for t in tensors[1:] if self.flow.layer_of(t) is None)]
        self._meter.await_gradient(layer, own)
        made = Origin(frozenset({layer.index}), origin.signal, origin.parameters)
        if layer.weights:
            made = made._replace(parameters=frozenset())
        for tensor in own:
            self.flow[tensor] = made
        self.flow[own[0]] = made._replace(version=version_of(own[0]))
        if layer.signal:
            self.flow.latest = layer.index


def _children(module: nn.Module) -> list[nn.Module]:
    """A parametrization computes a weight and is no layer."""
    hidden = module.parametrizations if is_parametrized(module) else None
    return [child for child in module.children() if child is not hidden]


def _modules(model: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    for name, module in model.named_modules():
        if "parametrizations" not in name.split("."):
            yield name, module
