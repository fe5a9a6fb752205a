"""A trial's random numbers. They depend on its seed alone, however many threads draw them."""

import copy
import math
from typing import Any

import numpy as np

from ..arrays import Array, Shape
from ..experiments.experiment import Experiment
from ..kernel import Kernel
from ..network.precision import FORMATS
from ..schemes.distributions import Distribution, Normal, Uniform
from ..schemes.scheme import Scheme
from .crew import Crew

_PURPOSES = ("bias", "dropout", "loss", "head", "task", "batches", "held out", "probes")

_LEAST_DRAWS = 50_000  # that are worth handing to a thread: about half a millisecond
_PIECE = 60_000  # values that stay in a core's cache between their draw and their rounding
_SHARED_PIECE = 2_100_000  # a crew takes time to set going; the allocator still reuses this much


def stream(seed: int, purpose: str) -> "np.random.Generator":
    """Each purpose has random numbers of its own, so that one never shifts another's."""
    number = 1 + _PURPOSES.index(purpose)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(number,)))


class Draws:
    """One trial's parameters and dropout masks, from its seed."""

    def __init__(
        self, experiment: Experiment, scheme: Scheme, seed: int, crew: Crew | None = None
    ) -> None:
        self._recipes = {k: scheme.recipe(k) for k in experiment.network.kernels}
        self._weights, self._piece = np.random.default_rng(seed), _PIECE
        if crew and crew.size > 1:
            self._weights, self._piece = SharedGenerator(seed, crew), _SHARED_PIECE
        self._biases = stream(seed, "bias")
        self._masks = stream(seed, "dropout")
        self._format = FORMATS[experiment.dtype]

    def parameters(self, kernel: Kernel) -> tuple[Array, Array | None]:
        """The next weights and any bias, in the run's float format."""
        recipe = self._recipes[kernel]
        weights = self._stored(recipe.weights, kernel.keras_shape)
        if not recipe.bias:
            return weights, None
        return weights, self._format.store(recipe.bias.draw(self._biases, (kernel.outputs,)))

    def _stored(self, distribution: Distribution, shape: Shape) -> Array:
        """A narrow format is filled in pieces, where that gives the same values."""
        store, size = self._format.store, math.prod(shape)
        narrow = self._format.arithmetic is not np.float64
        if not (narrow and size > self._piece and isinstance(distribution, Normal | Uniform)):
            return store(distribution.draw(self._weights, shape))
        values = np.empty(size, self._format.arithmetic)
        for piece in np.array_split(values, math.ceil(size / self._piece)):
            piece[:] = store(distribution.draw(self._weights, piece.shape))
        return values.reshape(shape)

    def keep(self, shape: Shape, probability: float) -> Array:
        return self._masks.random(shape) < probability

    @property
    def state(self) -> list[Any]:
        return [rng.bit_generator.state for rng in (self._weights, self._biases, self._masks)]

    @state.setter
    def state(self, states: list[Any]) -> None:
        for rng, state in zip((self._weights, self._biases, self._masks), states, strict=True):
            rng.bit_generator.state = state


class SharedGenerator(np.random.Generator):
    """Gives exactly the numbers of `default_rng(seed)`, and has a crew draw large arrays of them.

    The stream of bits can jump ahead, so each thread starts its part at a later place. A uniform
    value takes one word of that stream. A normal one takes one word too, or now and then a few
    more, so each part runs on a little into the next. There both soon give the same values, and
    the later part is kept from where the earlier one ends.
    """

    def __init__(self, seed: int, crew: Crew) -> None:
        super().__init__(np.random.PCG64(seed))
        self._crew = crew

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        if not (parts := self._parts(size)):
            return super().uniform(low, high, size)
        flat = np.empty(parts[-1].stop)

        def fill(part: slice) -> np.random.Generator:
            ahead = self._ahead(part.start)
            flat[part] = ahead.uniform(low, high, part.stop - part.start)
            return ahead

        self._continue_from(list(self._crew.each(fill, parts))[-1])
        return flat.reshape(size)

    def standard_normal(self, size: Any = None, dtype: Any = float, out: Any = None) -> Any:
        if not (parts := self._parts(size)) or dtype is not float or out is not None:
            return super().standard_normal(size, dtype, out)
        flat = np.empty(parts[-1].stop)

        def fill(part: slice) -> np.random.Generator:
            ahead = self._ahead(part.start)
            ahead.standard_normal(out=flat[part])
            return ahead

        generators = list(self._crew.each(fill, parts))
        end, last = parts[0].stop, generators[0]
        for part, generator in zip(parts[1:], generators[1:], strict=True):
            start = flat[part][: (part.stop - part.start) // 8]  # the overlap is about 2%
            found = np.flatnonzero((start[:-1] == flat[end - 2]) & (start[1:] == flat[end - 1]))
            if not found.size:
                break
            fresh = flat[part][found[0] + 2 :]
            flat[end : end + fresh.size] = fresh
            end, last = end + fresh.size, generator
        last.standard_normal(out=flat[end:])
        self._continue_from(last)
        return flat.reshape(size)

    def _parts(self, size: Shape | int | None) -> list[slice]:
        """What each thread is to draw, or nothing if that is too little to share."""
        count = math.prod(size) if isinstance(size, tuple) else size or 1
        most = count // _LEAST_DRAWS
        return self._crew.shares(count, most) if most > 1 else []

    def _ahead(self, words: int) -> np.random.Generator:
        bits: Any = copy.deepcopy(self.bit_generator)
        return np.random.Generator(bits.advance(words))

    def _continue_from(self, other: np.random.Generator) -> None:
        """Half a word that an earlier draw left over stays ours."""
        own, theirs = dict(self.bit_generator.state), other.bit_generator.state
        self.bit_generator.state = own | {"state": theirs["state"]}
