"""A script's forward pass as a tape of its outermost calls, which can be played again.

A module is one call, and so is each function between modules that touches what they have made. All
other tensors, labels among them, are cloned, and become the inputs. Each tensor holds the calls
behind it, so whatever the script lets go of is forgotten with it.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch._C import DisableTorchFunction
from torch.utils.weak import WeakIdKeyDictionary

from ...user_errors import REPLAYED_LINE, own_line
from ..inputs import TorchInputs, swapped
from ..recording.flow import version_of
from ..values import tensors_in

_MOST_IDLE = 32
"""How many calls without a gradient may lie behind a tensor. A frozen encoder takes a few, and the
rollout of an agent thousands."""

_OLDEST = 8
"""For how many backward passes and updates a graph is remembered, as a GAN uses one again."""

_SCALED = 100
"""A loss that is multiplied by a tensor this large has been through a gradient scaler."""


class Surroundings(NamedTuple):
    """What else a call's result depends on."""

    gradients: bool
    autocast: Mapping[str, torch.dtype]
    random: Mapping[str, Tensor]

    @classmethod
    def now(cls) -> "Surroundings":
        random = {"cpu": torch.get_rng_state()}
        if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
            random["cuda"] = torch.cuda.get_rng_state()
        casts = {x: torch.get_autocast_dtype(x) for x in random if torch.is_autocast_enabled(x)}
        return cls(torch.is_grad_enabled(), casts, random)

    def entered(self, autocast: bool) -> ExitStack:
        stack = ExitStack()
        with DisableTorchFunction():
            stack.enter_context(torch.set_grad_enabled(self.gradients))
            for device, state in self.random.items():
                (torch if device == "cpu" else torch.cuda).set_rng_state(state)
                dtype = self.autocast.get(device) if autocast else None
                stack.enter_context(torch.autocast(device, dtype, enabled=bool(dtype)))
        return stack


@dataclass(eq=False)
class Call:
    """In its arguments, the results of earlier calls are empty tensors that stand for them."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    parents: list["Call"]
    given: list[Tensor]
    """The tensors that no call has made: clones, and leaves that may be parameters."""
    born: int
    """When the oldest call behind it was made."""
    idle: int
    surroundings: Surroundings = field(default_factory=Surroundings.now)
    site: str = field(default_factory=own_line)
    number: int = field(default_factory=itertools.count().__next__)
    results: list[Tensor] = field(default_factory=list)
    modes: dict[nn.Module, bool] = field(default_factory=dict)
    """For a call of a module, whether each module in it was training."""


class _Entry(NamedTuple):
    stand_in: Tensor
    call: Call | None
    """None for a constant, whose clone stands in for it."""
    version: int


@dataclass(frozen=True, eq=False)
class Pass:
    """The calls behind one backward pass, in order."""

    calls: Sequence[Call]
    loss: Tensor
    """What stands for it."""
    value: float
    scale: float
    """A gradient scaler's factor, which is left off the tape."""

    @property
    def modes(self) -> dict[nn.Module, bool]:
        return {module: mode for call in self.calls for module, mode in call.modes.items()}

    @property
    def given(self) -> list[Tensor]:
        return list({id(x): x for call in self.calls for x in call.given}.values())


class Taper:
    """Tapes the calls that it is shown."""

    def __init__(self) -> None:
        self._entries: Any = WeakIdKeyDictionary()
        self._time = 0

    def call(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        written: Sequence[Tensor] = (),
        module: nn.Module | None = None,
        run: Callable[..., Any] | None = None,
    ) -> Any:
        """Runs it, or `run` in its place. `written` are the tensors that it changes in place."""
        with DisableTorchFunction():
            call = self._opened(function, args, kwargs, bool(written), module)
        result = (run or function)(*args, **kwargs)
        with DisableTorchFunction():
            for tensor in (*tensors_in(result), *written) if call else ():
                call.results.append(stand_in := torch.empty(0))  # type: ignore[union-attr]
                if tensor.is_floating_point() or tensor.is_complex():
                    self._entries[tensor] = _Entry(stand_in, call, 0)
            for tensor in () if call else written:
                self._entries.pop(tensor, None)
        return result

    def _opened(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        in_place: bool,
        module: nn.Module | None,
    ) -> Call | None:
        operands = tensors_in([args, kwargs])
        entries = [self._entries.get(tensor) for tensor in operands]
        parents = list(dict.fromkeys(entry.call for entry in entries if entry and entry.call))
        weighted = module is not None and next(module.parameters(), None) is not None
        live = torch.is_grad_enabled() and (weighted or any(x.requires_grad for x in operands))
        live = live and function is not Tensor.detach
        born = min((parent.born for parent in parents), default=self._time)
        idle = 0 if live else 1 + sum(parent.idle for parent in parents)
        fresh = born == self._time and idle <= _MOST_IDLE and not in_place
        if torch.is_inference_mode_enabled() or not (live or (fresh and (parents or weighted))):
            return None
        stand_ins = {id(tensor): self._stand_in(tensor) for tensor in operands}
        made = {id(entry.stand_in) for entry in entries if entry and entry.call}
        given = [x for x in stand_ins.values() if id(x) not in made]
        call = Call(function, *swapped((args, kwargs), stand_ins), parents, given, born, idle)  # type: ignore[call-arg]
        call.modes = {one: one.training for one in module.modules()} if module is not None else {}
        return call

    def _stand_in(self, tensor: Tensor) -> Tensor:
        entry: _Entry | None = self._entries.get(tensor)
        if entry and (entry.call or entry.version == version_of(tensor)):
            return entry.stand_in
        if isinstance(tensor, nn.Parameter) or (tensor.is_leaf and tensor.requires_grad):
            return tensor
        self._entries[tensor] = entry = _Entry(tensor.detach().clone(), None, version_of(tensor))
        return entry.stand_in

    def behind(self, loss: Tensor) -> Pass | None:
        """None for a loss that was computed out of sight."""
        if not (entry := self._entries.get(loss)) or not entry.call:
            return None
        stand_in, last, scale = entry.stand_in, entry.call, 1.0
        if "mul" in getattr(last.function, "__name__", "") and len(last.parents) == 1:
            factors = [float(x.detach()) for x in last.given if not x.ndim]
            if factors and factors[0] > _SCALED:
                scale, stand_in, last = factors[0], last.args[0], last.parents[0]
        calls, waiting = {last}, [last]
        while waiting:
            waiting += (new := set(waiting.pop().parents) - calls)
            calls |= new
        ordered = sorted(calls, key=lambda call: call.number)
        return Pass(ordered, stand_in, float(loss.detach().sum()) / scale, scale)

    def tick(self) -> None:
        """After a backward pass or an update, only graphs that may be used again are kept."""
        self._time += 1
        for tensor, entry in list(self._entries.items()):
            if not (entry.call and tensor.requires_grad and self._time - entry.call.born < _OLDEST):
                del self._entries[tensor]


@dataclass(frozen=True, eq=False)
class Tape(TorchInputs):
    """Some passes as the inputs of a model. It returns the sum of their losses."""

    passes: Sequence[tuple[Pass, float]] = ()
    """Each with the number of times that an update takes its like."""
    keys: Sequence[int] = ()
    """The ids by which the calls know `args`."""
    autocast: bool = True

    @classmethod
    def of(cls, passes: Sequence[tuple[Pass, float]], parameters: Iterable[Tensor]) -> "Tape":
        """A scaler keeps gradients within float16's range, so its passes are played in float32."""
        own = set(map(id, parameters))
        given = {id(x): x for one, _ in passes for x in one.given if id(x) not in own}
        autocast = all(one.scale == 1 or not math.isfinite(one.value) for one, _ in passes)
        return cls(tuple(given.values()), passes=passes, keys=list(given), autocast=autocast)

    def set_mode(self, model: nn.Module, training: bool) -> None:
        modes = {module: mode for one, _ in self.passes for module, mode in one.modes.items()}
        for module in model.modules():
            module.training = modes.get(module, module.training)

    def through(self, model: nn.Module) -> object:
        values = dict(zip(self.keys, self.args, strict=True))
        for call in dict.fromkeys(call for one, _ in self.passes for call in one.calls):
            args, kwargs = swapped((call.args, call.kwargs), values)
            REPLAYED_LINE.set(call.site)
            with call.surroundings.entered(self.autocast):
                results = tensors_in(call.function(*args, **kwargs))
            changed = tensors_in([args, kwargs])[:1]
            values |= zip(map(id, call.results), (*results, *changed), strict=False)
        losses = [values[id(one.loss)].sum() * times for one, times in self.passes]
        return {"loss": sum(losses[1:], losses[0])}
