"""What an activation is, however it is written, and how sharp a softmax is.

An adapter applies each function that works value by value to the fixed points `PROBE` too. So a
tensor that comes from another by such functions alone has a curve, which leads from that one to it.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from ...arrays import Array
from ...network.profile import PROBE, Profile
from ...weights.summary import MASKED
from ..trace import Softmax
from .outputs import log_sum_exp, unmasked_means

_ROWS = 128


@lru_cache(maxsize=64)
@np.errstate(all="ignore")
def profile_of(name: str, stored: bytes) -> Profile | None:
    """A function's profile, from the bytes of its float64 values at `PROBE`; None for a line."""
    values = np.frombuffer(stored)
    line = values[-1] + (values - values[-1])[np.abs(PROBE).argmax()] * PROBE / PROBE.max()
    return None if np.allclose(values, line) or np.isnan(values).any() else Profile.of(name, values)


def score_rows(scores: Any) -> Any:
    """Enough rows for a mean entropy, from any framework's tensor with the softmax's axis last."""
    rows = scores.reshape(-1, scores.shape[-1])
    return rows[:: 1 + 2 * (len(rows) // _ROWS // 2)]  # an odd step meets every row


def centred(rows: Array) -> Array:
    """The scores of a softmax that are not masked, each less the mean of its row."""
    return np.asarray((rows - unmasked_means(rows)[:, None])[rows > MASKED / 2])


@np.errstate(all="ignore")
def softmax_of(rows: Array, terms: int) -> Softmax:
    rows = rows[(rows > MASKED / 2).any(-1)].astype(np.float64)
    counts, logs = (rows > MASKED / 2).sum(-1), rows - log_sum_exp(rows)[:, None]
    entropy = -np.where(logs == -np.inf, 0, np.exp(logs) * logs).sum() / len(rows)
    spread = np.sqrt(np.square(centred(rows)).sum() / counts.sum())
    even = np.log(counts).sum() / len(rows)
    return Softmax(abs(float(entropy)), float(even), float(spread), terms)
