"""How much memory an experiment needs, worked out before anything is allocated.

The backward pass needs each layer's tensors and weights. When they do not all fit, the forward
pass keeps only the input of every segment of layers, and the backward pass recomputes one
segment at a time from that input and the seed.
"""

import contextlib
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .errors import InputError
from .kernel import Kernel
from .network.architecture import kernels_in, leaves
from .network.operations import Attention, Convolution, Dense, Operation
from .network.precision import FORMATS
from .numbers import megabytes
from .schemes.structured import Orthogonal

if TYPE_CHECKING:
    from .experiment import Experiment

MAX_WEIGHTS = 2**29
MAX_BYTES = 16e9

_TAPE_BYTES = 800e6  # shared by the trials that run side by side
_COMFORTABLE_BYTES = 1.7e9  # trials run side by side only within this, or a quarter of the limit
_THREAD_ADDRESS_SPACE = 180e6  # a stack, a malloc arena and a BLAS buffer
_ROW_BYTES = 2500  # a layer's figures as JSON, or its four histograms
_FIGURE_BYTES = 14 * 8


@dataclass(frozen=True)
class Plan:
    segment: int
    """Layers whose tensors are held at once."""
    workers: int
    """Trials that run side by side."""
    bytes: float


def plan(experiment: "Experiment") -> Plan:
    """Raises InputError, with the estimate and what to reduce, if it cannot fit."""
    network = experiment.network
    itemsize = np.dtype(FORMATS[experiment.dtype].arithmetic).itemsize
    layers = network.layers[:2]
    weights = max(kernel.size for kernel in network.kernels)
    held = [itemsize * sum(k.size for k in kernels_in(layer)) for layer in layers]
    tensors = [itemsize * _tensor_values(experiment, layer) for layer in layers]
    per_layer = held[-1] + tensors[-1] + 2000
    stream = itemsize * math.prod(experiment.output_shape)
    data = 16 * (math.prod(experiment.input_shape) + math.prod(experiment.output_shape))
    qr = any(isinstance(s.recipe(network.kernel).weights, Orthogonal) for s in experiment.schemes)
    # The first layer, a fresh float64 draw or a weight gradient, and an operation's temporaries.
    passing = held[0] + tensors[0] + 8 * weights * (5 if qr else 2) + 3 * max(tensors)
    runs = len(experiment.schemes)
    figures = (network.depth + 1) * (runs * _ROW_BYTES + 2 * experiment.trials * _FIGURE_BYTES)

    limit, jobs = available(), max(1, runs * experiment.trials)
    # Three jobs on two cores end soonest all at once, unless that leaves them short of memory.
    spare = jobs < 2 * cores() and jobs * network.depth * per_layer < _TAPE_BYTES
    for workers in range(jobs if spare else min(jobs, cores()), 0, -1):
        room = limit - workers * _THREAD_ADDRESS_SPACE * (limit < MAX_BYTES)
        affordable = int(min(_TAPE_BYTES, room / 3) / workers // per_layer)
        thriftiest = math.isqrt(network.depth * stream // per_layer) + 1
        segment = min(network.depth, max(affordable, thriftiest))
        tape = segment * per_layer + network.depth // segment * stream
        total = workers * (tape + passing) + data + figures
        if total <= (room if workers == 1 else min(room, _COMFORTABLE_BYTES)):
            check_size(max(network.kernels, key=lambda kernel: kernel.size))
            return Plan(segment, workers, total)

    positions = "tokens" if network.transformer else "spatial size"
    shares = {
        "the width": 8 * weights * 3,
        f"the batch or the {positions}" if network.positions else "the batch": 4 * max(tensors),
        "the trials or the depth": figures,
    }
    raise InputError(
        f"this needs about {megabytes(total)} of memory, past the limit of "
        f"{megabytes(max(room, 0))} here; reduce {max(shares, key=shares.__getitem__)}"
    )


def check_size(kernel: Kernel, copies: int = 0) -> None:
    """Refuse a kernel that is too large to draw, with room for `copies` of it in float64."""
    if kernel.size > MAX_WEIGHTS or 8 * copies * kernel.size > available():
        raise InputError(
            f"the kernel {kernel} has {kernel.size:,} weights ({megabytes(8 * kernel.size)}), past "
            f"the limit of {min(MAX_WEIGHTS, int(available() / 8 / max(copies, 1))):,}; reduce it"
        )


def _tensor_values(experiment: "Experiment", layer: Operation) -> int:
    """How many values a layer holds for its backward pass: about one tensor an operation."""
    network = experiment.network
    rows = math.prod(experiment.output_shape[:-1])
    total, width = 0, network.width
    for operation in leaves(layer):
        match operation:
            case Dense(kernel):
                total, width = total + rows * kernel.inputs, kernel.outputs
            case Convolution(kernel):
                sides = (n + k - 1 for n, k in zip(network.positions, kernel.window, strict=True))
                total += experiment.batch * math.prod(sides) * max(kernel.inputs, width)
            case Attention(heads=heads):
                total += rows * (heads * network.positions[0] + width)
            case _:
                total += rows * width
    return total


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def available() -> float:
    """The least of our own limit, most of the machine's memory, and what `ulimit -v` leaves."""
    limits = [MAX_BYTES]
    with contextlib.suppress(ImportError, OSError):  # not every system has these
        import resource

        page = resource.getpagesize()
        limits.append(0.8 * page * os.sysconf("SC_PHYS_PAGES"))
        address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
        if address_space != resource.RLIM_INFINITY:
            limits.append(address_space)
            limits.append(
                address_space - page * int(Path("/proc/self/statm").read_text().split()[0])
            )
    return min(limits)
