"""What this machine, or the container on it, offers: its cores and its memory."""

import contextlib
import math
import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from .errors import InputError
from .kernel import Kernel
from .numbers import megabytes

MAX_WEIGHTS = 2**29
MAX_BYTES = 16e9

_SHARE = 0.8  # of the memory; the rest is for Python itself and for other programs
_THREAD_ADDRESS_SPACE = 180e6  # a stack, a malloc arena and a BLAS buffer

_most_threads = 0


class TooLargeError(InputError):
    """The work does not fit in the memory here, which says nothing about the network."""


def cores() -> int:
    """Those that the process may run on, as far as its container's quota can keep them busy."""
    own = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(own, container_limits()[0]))


def available_memory(threads: int = 0) -> float:
    """The bytes that work on this many threads may use.

    That is the least of our own limit, most of the machine's or the container's memory, and what
    `ulimit -v` leaves.
    """
    limits = [MAX_BYTES, _SHARE * container_limits()[1], _SHARE * _physical_memory()]
    with contextlib.suppress(ImportError, OSError):  # not every system has these
        import resource

        page = resource.getpagesize()
        address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
        if address_space != resource.RLIM_INFINITY:
            room = address_space - max(0, threads - _most_threads) * _THREAD_ADDRESS_SPACE
            limits.append(room)
            limits.append(room - page * int(Path("/proc/self/statm").read_text().split()[0]))
    return min(limits)


def _physical_memory() -> float:
    if sys.platform == "win32":
        import psutil

        return float(psutil.virtual_memory().total)
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def note_threads(count: int) -> None:
    """A thread's address space stays mapped for the next one, so it must not be counted twice."""
    global _most_threads
    _most_threads = max(_most_threads, count)


@cache
def container_limits(root: Path = Path("/")) -> tuple[float, float]:
    """The cores and the bytes that Linux's control groups allow, in version 2 or 1."""
    quotas, sizes = [math.inf], [math.inf]
    for group in _control_groups(root):
        shares = _numbers(group, "cpu.max") or _numbers(
            group, "cpu.cfs_quota_us", "cpu.cfs_period_us"
        )
        quotas += [shares[0] / shares[1]] if len(shares) == 2 else []
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            sizes += _numbers(group, name)
    return min(quotas), min(sizes)


def _control_groups(root: Path) -> Iterator[Path]:
    """The process's groups and those above them. A container sees its own as the topmost."""
    with contextlib.suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if {"", "cpu", "memory"} & set(controllers.split(",")):
                own, mount = Path(path.lstrip("/")), root / "sys/fs/cgroup" / controllers
                yield from (mount / group for group in (own, *own.parents))


def _numbers(group: Path, *names: str) -> list[int]:
    """Those in some files of a group. None if a file is missing or sets no limit: `max`, or −1."""
    try:
        numbers = [int(word) for name in names for word in (group / name).read_text().split()]
    except (OSError, ValueError):
        return []
    return numbers if all(number > 0 for number in numbers) else []


def check_size(kernel: Kernel, copies: int = 0) -> None:
    """Refuse a kernel that is too large to draw, with room for `copies` of it in float64."""
    most = min(MAX_WEIGHTS, int(available_memory() / 8 / copies) if copies else MAX_WEIGHTS)
    if not kernel.size and math.prod(filter(None, kernel.shape)) > MAX_WEIGHTS:
        raise InputError(f"the kernel {kernel} is empty, but its other axes are past the limit")
    if kernel.size > most:
        raise TooLargeError(
            f"the kernel {kernel} has {kernel.size:,} weights ({megabytes(8 * kernel.size)}), past "
            f"the limit of {most:,}; reduce it"
        )
