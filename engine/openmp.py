"""Keeps PyTorch's idle threads from spinning. It imports nothing that would load OpenMP."""

import os

_BRIEF = {"GOMP_SPINCOUNT": "1000", "KMP_BLOCKTIME": "1"}  # GNU's, and Intel's or LLVM's


def brief_spins() -> dict[str, str]:
    """The environment that lets the threads sleep, unless the user has chosen how they wait.

    OpenMP reads it once, when it loads. By default a thread spins for milliseconds after each
    operation, and on a busy machine it keeps the core from the very thread that it waits for.
    """
    return {} if os.environ.keys() & {"OMP_WAIT_POLICY", *_BRIEF} else dict(_BRIEF)
