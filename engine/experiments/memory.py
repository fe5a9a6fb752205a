"""How much memory an experiment needs, worked out before anything is allocated.

The backward pass needs each layer's tensors and weights. When they do not all fit, the forward
pass keeps only the input of every segment of layers, and the backward pass recomputes one
segment at a time from that input and the seed.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .. import machine
from ..network.architecture import Network, kernels_in, leaves
from ..network.operations import Attention, Convolution, Dense, Operation
from ..network.precision import FORMATS
from ..network.windows import PIECE_VALUES
from ..numbers import megabytes
from ..schemes.scheme import Scheme
from ..schemes.structured import Mirrored, Orthogonal

BACKLOG = 2
"""The most layers by which a crew's statistics may trail the backward pass."""

PROCESS_BYTES = 40e6
"""Of another Python with numpy and the engine."""

_TAPE_BYTES = 800e6  # shared by the trials that run side by side
_COMFORTABLE_BYTES = 1.7e9  # trials run side by side only within this
_STACK_LAYER_BYTES = 1.3e6  # of one layer of a stack; more would not stay in the cache
_STACK_BYTES = 64e6  # of all its layers; the allocator would fetch more anew for each stack
_MOST_COPIES = 32
_CREW_LAYER_BYTES = 5e5  # of one layer of a stack; less does not repay the handing over
_LONG_LAYERS = 6000  # of all trials together; fewer do not repay the start of a process
_ROW_BYTES = 2500  # a layer's figures as JSON, or its four histograms
_FIGURE_BYTES = 14 * 8


@dataclass(frozen=True)
class Budget:
    segment: int
    """Layers whose tensors are held at once."""
    workers: int
    """Stacks of trials that run side by side."""
    processes: int
    """How many of those do so in a process of their own."""
    copies: int
    """The most trials in a stack, which share their numpy calls."""
    crew: int
    """Threads that share each stack's large draws and products."""
    bytes: float


def budget(
    network: Network, schemes: Sequence[Scheme], batch: int, dtype: str, trials: int
) -> Budget:
    """Raises TooLargeError, with the estimate and what to reduce, if it cannot fit."""
    itemsize = np.dtype(FORMATS[dtype].arithmetic).itemsize
    layers = network.distinct_layers
    weights = max(kernel.size for kernel in network.kernels)
    held = [itemsize * sum(k.size for k in kernels_in(layer)) for layer in layers]
    tensors = [itemsize * tensor_values(network, batch, layer) for layer in layers]
    later = slice(len(layers) > 1, None)
    per_layer = max(held[later]) + max(tensors[later]) + 2000
    rows = batch * math.prod(network.positions)
    stream = itemsize * rows * max(network.widths[1:])
    data = 16 * rows * (network.widths[0] + network.widths[-1])
    qr = any(isinstance(s.recipe(network.kernel).weights, Orthogonal | Mirrored) for s in schemes)
    # The first layer, a fresh float64 draw or a weight gradient, and an operation's temporaries.
    passing = held[0] + tensors[0] + 8 * weights * (5 if qr else 2) + 3 * max(tensors)
    # A convolution also holds a piece of its windows, and its weights in two other orders.
    piece = itemsize * (window_values(network, batch) + 3 * weights) if network.kernel.window else 0
    runs = len(schemes)
    figures = (network.depth + 1) * (runs * _ROW_BYTES + 2 * trials * _FIGURE_BYTES)

    for workers, copies, crew in _ways(max(1, runs * trials), per_layer, network.depth):
        threads = workers * (crew + (2 if crew > 1 else 0))  # a crew has an assistant, and a caller
        room = room_for(threads)
        affordable = int(min(_TAPE_BYTES, room / 3) / (workers * copies) // per_layer)
        thriftiest = math.isqrt(network.depth * stream // per_layer) + 1
        segment = min(network.depth, max(affordable, thriftiest))
        tape = segment * per_layer + network.depth // segment * stream
        trailing = 2 * BACKLOG * max(tensors) if crew > 1 else 0
        each: float = copies * (tape + passing + trailing + crew * piece)
        # Only layers that are small enough to stack have threads fight over Python's lock.
        long = runs * trials * network.depth > _LONG_LAYERS
        processes = workers - 1 if long and 2 * per_layer < _STACK_LAYER_BYTES else 0
        total = workers * each + processes * (PROCESS_BYTES + 2 * data) + data + figures
        if total <= room_for(threads, crowded=workers * copies > 1):
            machine.check_size(max(network.kernels, key=lambda kernel: kernel.size))
            return Budget(segment, workers, processes, copies, crew, total)

    positions = "tokens" if network.transformer else "spatial size"
    shares = {
        "the width": 8 * weights * 3,
        f"the batch or the {positions}" if network.positions else "the batch": 4 * max(tensors),
        "the trials or the depth": figures,
    }
    raise machine.TooLargeError(
        f"this needs about {megabytes(total)} of memory, past the limit of "
        f"{megabytes(max(room, 0))} here; reduce {max(shares, key=shares.__getitem__)}"
    )


def _ways(jobs: int, per_layer: int, depth: int) -> Iterator[tuple[int, int, int]]:
    """Workers, copies and the crew's size, from the fastest way to the thriftiest."""
    cores = machine.cores()
    most = int(min(_MOST_COPIES, _STACK_LAYER_BYTES / per_layer))
    if 1 < jobs <= most:
        yield 1, jobs, cores if jobs * per_layer > _CREW_LAYER_BYTES else 1
    most = min(most, int(_STACK_BYTES / per_layer / depth))
    if most > 1 and jobs > cores:
        rounds = math.ceil(jobs / cores / most)
        yield cores, math.ceil(jobs / cores / rounds), 1
    # Three jobs on two cores end soonest all at once, unless that leaves them short of memory.
    spare = jobs < 2 * cores and jobs * depth * per_layer < _TAPE_BYTES
    for workers in range(jobs if spare else min(jobs, cores), 0, -1):
        if per_layer > _CREW_LAYER_BYTES and cores >= 2 * workers:
            yield workers, 1, cores // workers
        yield workers, 1, 1


def window_values(network: Network, batch: int) -> int:
    """The most values in one piece of a convolution's windows."""
    channels = max(network.kernel.inputs, network.width)
    size, line = network.kernel.receptive_field * channels, math.prod(network.positions[1:])
    rows = min(batch * math.prod(network.positions), max(PIECE_VALUES // size, 2 * channels, line))
    return rows * size


def room_for(workers: int, crowded: bool = False) -> float:
    """The bytes that this many threads may use. Work that is `crowded` only for speed gets less."""
    room = machine.available_memory(workers)
    return min(room, _COMFORTABLE_BYTES) if crowded else room


def tensor_values(network: Network, batch: int, layer: Operation) -> int:
    """How many values a layer holds for its backward pass: about one tensor an operation."""
    rows = batch * math.prod(network.positions)
    total, width = 0, kernels_in(layer)[0].inputs
    for operation in leaves(layer):
        match operation:
            case Dense(kernel) | Convolution(kernel):
                total, width = total + rows * kernel.inputs, kernel.outputs
            case Attention(heads=heads):
                total += rows * (heads * network.positions[0] + width)
            case _:
                total += rows * width
    return total
