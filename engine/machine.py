"""What this machine offers: its cores and its memory."""

import contextlib
import math
import os
from pathlib import Path

from .errors import InputError
from .kernel import Kernel
from .numbers import megabytes

MAX_WEIGHTS = 2**29
MAX_BYTES = 16e9


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def available_memory() -> float:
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


def check_size(kernel: Kernel, copies: int = 0) -> None:
    """Refuse a kernel that is too large to draw, with room for `copies` of it in float64."""
    most = min(MAX_WEIGHTS, int(available_memory() / 8 / copies) if copies else MAX_WEIGHTS)
    if not kernel.size and math.prod(filter(None, kernel.shape)) > MAX_WEIGHTS:
        raise InputError(f"the kernel {kernel} is empty, but its other axes are past the limit")
    if kernel.size > most:
        raise InputError(
            f"the kernel {kernel} has {kernel.size:,} weights ({megabytes(8 * kernel.size)}), past "
            f"the limit of {most:,}; reduce it"
        )
