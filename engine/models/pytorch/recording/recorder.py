"""Turns a forward pass into layers, in the order in which their outputs appear.

A module without children is one layer. Inside any other module, each function that applies a
parameter or a nonlinearity, adds two paths or takes a softmax is one; so is the module's output if
it is a new tensor.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from torch import Tensor, nn

from ...common.lapses import Lapses
from ...trace import OTHER_INPUTS, CrossEntropy, Layer
from .. import functions, losses
from ..values import measurable, storage_of, tensors_in
from .comparisons import Comparisons
from .curves import TensorCurve, TensorCurves
from .flow import Invocation, Origin, version_of
from .follower import Follower, Frame
from .meter import Meter
from .recurrences import Recurrences
from .softmaxes import Softmaxes
from .uses import signal_of, uses_of
from .watchers import NanSources, ZeroBuffers, reorders, summed


@dataclass
class _Progress:
    """What a running module has made so far."""

    layer: Layer
    """For a leaf, the layer that its functions add up to. Else the latest of their own."""
    result: Tensor | None = None
    """What its last nonlinearity, or that latest function, made. Holding it keeps its address."""

    def made_last(self, tensor: Tensor) -> bool:
        """Whether a tensor is that result, or a view of all of it."""
        last = self.result
        return (
            last is not None
            and storage_of(last) == storage_of(tensor)
            and last.numel() == tensor.numel()
        )


class Recorder(Follower):
    def __init__(
        self,
        model: nn.Module,
        lapses: Lapses,
        meter: Meter,
        zero_buffers: ZeroBuffers,
        nan_sources: NanSources | None,
    ) -> None:
        super().__init__(model, lapses)
        self.layers: list[Layer] = []
        self.cross_entropy: CrossEntropy | None = None
        self.recurrences, self.comparisons = Recurrences(), Comparisons(())
        self.exponents: dict[str, float] = {}
        self.reordered = False
        self._meter, self._zero_buffers, self._nan_sources = meter, zero_buffers, nan_sources
        self._curves, self._softmaxes = TensorCurves(), Softmaxes()
        self._parts: dict[object, list[Layer]] = defaultdict(list)
        """The activations along each curve, by its root."""
        self._summed: tuple[str, float] | None = None
        self._progress: dict[Frame, _Progress] = {}
        self._pending: tuple[Layer, TensorCurve | None] = Layer(""), None
        """The layer that the call under way belongs to, and the curve of its result."""

    @contextmanager
    def recording(self, first: Tensor, others: Sequence[Tensor]) -> Iterator[None]:
        self.comparisons = Comparisons(others)
        self._add(Layer("input"), [first], Origin(signal=True))
        with self.following([tensor for tensor in others if tensor is not first]):
            yield

    def _so_far(self, frame: Frame) -> _Progress:
        if frame not in self._progress:
            self._progress[frame] = _Progress(Layer(frame.name))
        return self._progress[frame]

    def _entering(self, argument: Tensor) -> None:
        self._add_composed(argument)

    def _returned(self, frame: Frame, kind: str, output: object) -> None:
        progress = self._progress.pop(frame, None) or _Progress(Layer(frame.name))
        tensors = [tensor for tensor in tensors_in(output) if measurable(tensor) and tensor.ndim]
        if not tensors:
            return
        main, layer = tensors[0], progress.layer
        is_result = progress.made_last(main)
        if is_result and not frame.leaf and self.flow[main].layers == {layer.index}:
            layer.name = frame.name or layer.name  # the module says more than its last function
        elif self.flow.layer_of(main) is not None or isinstance(main, nn.Parameter):
            return
        elif frame.leaf:
            curve = None if layer.weights or layer.normalizes else self._curves.of(main)
            if not is_result:  # what the module returns is not its last known nonlinearity
                layer.activation = curve.profile(kind) if curve else None
                layer.figures.pop("preactivation_std", None)
                layer.histograms.pop("preactivation", None)
            self._add(layer, tensors, self.flow[main])
        else:
            self._add(Layer(frame.name or "output"), [main], self.flow[main])

    def _before(self, call: Invocation) -> None:
        name, operands = call.name, call.operands
        layer = self._so_far(self.frame).layer if self.frame.leaf else Layer(call.label)
        self._pending = layer, None
        if name == "exp":
            self._note_exponent(operands[0], call.origins[0])
        if not any(origin.signal for origin in call.origins):
            return
        self._lapses.attempt("the loss", call.module, self.comparisons.see, call, self.layers)
        if name in functions.PRODUCTS or name.startswith(("linear", "conv", "dropout")):
            self._add_composed(operands[0])
            call.origins[0] = self.flow.carried(operands[0])
        if name in functions.ACTIVATIONS:
            self._meter.preactivation(layer, operands[0], self._source(operands[0]))
        self._pending = layer, self._curves.extend(name, call.function, call.args, call.kwargs)

    def _note_exponent(self, tensor: Tensor, origin: Origin) -> None:
        sources = [self.layers[origin.last].name] if origin.last else origin.parameters
        for source in sources if measurable(tensor) else ():
            self.exponents[source] = max(
                float(tensor.detach().max()), self.exponents.get(source, 0)
            )

    def _after(self, call: Invocation) -> None:
        layer, curve = self._pending
        for tensor in call.results[:1] if curve else call.targets:
            self._curves.set(tensor, curve)
        if not call.results:
            return
        self._zero_buffers.see(call)
        self._meter.follow_channels(call)
        if measurable(call.result) and self._note(layer, call):
            progress = self._so_far(self.frame)
            if not self.frame.leaf:
                results = list(filter(measurable, call.results))
                self._add(self._named(layer, call.origin), results, call.origin)
                progress.layer = layer
            progress.result = call.result

    def _note(self, layer: Layer, call: Invocation) -> bool:
        """Notes what a call adds to a layer, and says whether it would make one by itself."""
        name, origin, leaf, attempt = call.name, call.origin, self.frame.leaf, self._lapses.attempt
        if self._nan_sources:
            self._nan_sources.see(call)
        layer.uses += (uses := list(uses_of(call, self.flow.parameters)))
        if not origin.signal:
            return bool(uses and call.result.ndim) and not leaf
        if any(use.role == "matrix" for use in uses):
            attempt("a recurrence", call.module, self.recurrences.see, call, uses)
            if math.isnan(layer.seen_rms) and (seen := signal_of(call)) is not None:
                self._meter.seen(layer, seen, self._source(seen))
        self._summed = attempt("a sum", call.module, summed, call, bool(uses)) or self._summed
        self.reordered = self.reordered or reorders(call, self._meter.gauge.batch)
        if name in functions.CROSS_ENTROPIES and self.cross_entropy is None:
            given = name, call.operands, call.kwargs, call.result, call.origins[0].last
            self.cross_entropy = attempt("the cross-entropy", call.module, losses.computed, *given)
        for index in call.origins[0].layers - {OTHER_INPUTS} if name in functions.BINARY else ():
            self.layers[index].binary = True
        if name.startswith("dropout") and call.kwargs.get("training"):
            (layer if leaf else self.layers[origin.last]).dropout = call.kwargs.get("p", 0.0)
        curve = self._curves.of(call.result) if name in functions.ACTIVATIONS else None
        if curve:
            layer.activation = curve.profile(name)
            self._parts[curve.root].append(layer)
        softmax = attempt("a softmax", call.module, self._softmaxes.see, call)
        layer.softmax = softmax or layer.softmax
        layer.log_softmax |= name == "log_softmax"
        layer.normalizes |= functions.normalizes(name)
        if name == "batch_norm":
            layer.stale |= not call.kwargs.get("training", True)
            layer.blank = layer.stale and not call.argument(1, "running_mean").any()
            layer.norm_count = math.inf if layer.stale else call.result[:, 0].numel()
        # A sum of one number for each example adds up the terms of a loss.
        layer.merges |= (
            name in functions.ADDITIONS and call.result.ndim > 1 and self._two_paths(call)
        )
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
        module, curve = self.frame, self._curves.of(tensor)
        if module.leaf or not curve or not curve.composed or self.flow.layer_of(tensor) is not None:
            return
        if measurable(tensor) and (profile := curve.profile("the activation")):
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

    def _source(self, tensor: Tensor) -> Layer | None:
        index = self.flow.layer_of(tensor)
        return None if index is None else self.layers[index]

    def _add(self, layer: Layer, tensors: list[Tensor], origin: Origin) -> None:
        if layer.weights or layer.normalizes or layer.merges:
            self._curves.restart(tensors[0])
        layer.place(len(self.layers), origin.layers, origin.signal)
        self.layers.append(layer)
        layer.summed, self._summed = self._summed, None
        if self._nan_sources:
            self._nan_sources.reached(tensors[0])
        self._lapses.attempt("an output", layer.name, self._meter.activation, layer, tensors[0])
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
