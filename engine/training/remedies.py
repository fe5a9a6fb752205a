"""Starts that keep every direction of the signal, and not only its size."""

import math

import numpy as np

from ..errors import InputError
from ..network.architecture import Network
from ..schemes.scheme import Scheme

_SIZES = np.array([1e-4, 0.5, 1, 4])


def isometric_start(network: Network) -> Scheme | None:
    """The scheme under which this plain stack starts closest to an orthogonal linear map.

    An odd activation such as tanh is linear for a small signal, so orthogonal weights will do. For
    any other, mirrored weights keep only f(z) − f(−z), which for ReLU and GELU is z itself.
    """
    if network.transformer or network.residual != "none":
        return None
    with np.errstate(all="ignore"):
        above, below = (network.activation(sign * _SIZES)[0] for sign in (1, -1))
    odd = np.allclose(above, -below)
    slopes = (above if odd else above - below) / _SIZES
    if not abs(slopes[0]) > 1e-3:
        return None
    # Where the slope falls with the size, a gain of 1 + 2/depth holds the signal near its linear
    # range (Xiao et al. 2018).
    excess = 0 if np.allclose(slopes, slopes[0]) else min(0.1, 2 / network.depth)
    gain = float(f"{(1 + excess) * math.sqrt(1 - network.dropout) / abs(slopes[0]):.5g}")
    for name in ("delta_orthogonal", "orthogonal") if odd else ("mirrored",):
        scheme = Scheme.parse(name).having(gain=gain)
        try:
            for kernel in network.kernels:
                scheme.recipe(kernel)
        except InputError:
            continue
        return scheme
    return None
