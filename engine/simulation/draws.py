"""A trial's random numbers. They depend on its seed alone, however many threads draw them."""

import copy
import math
from typing import Any

import numpy as np

from ..arrays import Array, Shape
from ..experiments.experiment import Experiment
from ..kernel import Kernel
from ..network.precision import FORMATS
from ..schemes.distributions import Normal, Uniform
from ..schemes.scheme import Scheme
from .crew import Crew

_PURPOSES = ("bias", "dropout", "loss", "head", "task", "batches", "held out", "probes")

PIECE = 65_536
"""Values that stay in a core's cache between their draw and their rounding."""

_LEAST_DRAWS = 50_000  # that are worth handing to a thread: about half a millisecond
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
        self._weights = np.random.default_rng(seed)
        # These two take a value at a time from the stream, so any pieces give the same weights.
        self._pieces: dict[type, int] = {Normal: PIECE, Uniform: PIECE}
        if crew and crew.size > 1:
            self._weights, self._pieces[Normal] = SharedGenerator(seed, crew), _SHARED_PIECE
        self._biases = stream(seed, "bias")
        self._masks = stream(seed, "dropout")
        self._format = FORMATS[experiment.dtype]

    def parameters(self, kernel: Kernel) -> tuple[Array, Array | None]:
        """The next weights and any bias, in the run's float format."""
        weights = np.empty(kernel.keras_shape, self._format.arithmetic)
        self.fill(kernel, weights.reshape(-1))
        return weights, self.bias(kernel)

    def fill(self, kernel: Kernel, flat: Array) -> None:
        """Puts the next weights into `flat`, which may hold several such kernels end to end."""
        distribution = self._recipes[kernel].weights
        most = self._pieces.get(type(distribution))
        for start in range(0, len(flat), length := most or kernel.size):
            piece = flat[start : start + length]
            drawn = distribution.draw(self._weights, piece.shape if most else kernel.keras_shape)
            piece[:] = (self._format.store(drawn) if self._format.rounds else drawn).reshape(-1)

    def bias(self, kernel: Kernel) -> Array | None:
        bias = self._recipes[kernel].bias
        return self._format.store(bias.draw(self._biases, (kernel.outputs,))) if bias else None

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
    """Gives exactly the numbers of `default_rng(seed)`, and has a crew draw large normal arrays.

    The stream of bits can jump ahead, so each thread starts its part at a later place. A normal
    value takes one word of that stream, or now and then a few more, so each part runs on a little
    into the next. There both soon give the same values, and the later part is kept from where the
    earlier one ends. Uniform values are too cheap to be worth sharing.
    """

    def __init__(self, seed: int, crew: Crew) -> None:
        super().__init__(np.random.PCG64(seed))
        self._crew = crew

    def standard_normal(self, size: Any = None, dtype: Any = float, out: Any = None) -> Any:
        count = math.prod(size) if isinstance(size, tuple) else size or 1
        if count < 2 * _LEAST_DRAWS or dtype is not float or out is not None:
            return super().standard_normal(size, dtype, out)
        flat, parts = np.empty(count), self._crew.shares(count, count // _LEAST_DRAWS)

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

    def _ahead(self, words: int) -> np.random.Generator:
        bits: Any = copy.deepcopy(self.bit_generator)
        return np.random.Generator(bits.advance(words))

    def _continue_from(self, other: np.random.Generator) -> None:
        """Half a word that an earlier draw left over stays ours."""
        own, theirs = dict(self.bit_generator.state), other.bit_generator.state
        self.bit_generator.state = own | {"state": theirs["state"]}
