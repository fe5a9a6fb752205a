"""What shows, in the values alone, that a tensor has been trained.

A draw leaves a constant, a normal distribution, or one with a sharp edge, and values that know
nothing of each other. Whatever else a tensor holds is a sign. No test can show that there is none,
so an unusual start shows signs too: that costs a fix, where a sign that is missed costs a model.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ..arrays import Array
from ..names import split
from ..schemes.distributions import Uniform
from .dtypes import rounding_of
from .matching import SIGMAS, has_range
from .summary import summarize
from .tensors import Tensor, garbage

_SIDE = 128
"""The rows and the columns of a matrix's sample."""

_MANY = 1000
"""From this many values, a distribution's shape shows."""

_FEW = 16
"""So many values do not all stay within their bound for long."""

_ERRORS = 4.0
"""Standard errors between two stds of the same distribution."""

_FAR = 30.0
"""A gain that training does not reach while the values stay normal, except in a head."""

_FLAT = -1.1
"""A uniform distribution has an excess kurtosis of -1.2."""

_SPIKE_MARGIN = 3.0
"""Chance takes the largest singular value past its usual place by less than one std of a value."""

_EDGE = 8
_EDGE_GAPS = 40
"""The `_EDGE` largest of n values lie within this many nths of a uniform draw's bound, in all but
one draw of a billion. A normal that is cut at 2 stds is a fifth as dense there."""

_SMALLEST, LARGEST = 1e-12, 1e4
"""The sizes between which a weight may be of use. Raw memory is seldom there."""

_NEGLIGIBLE = 1e-5
"""Vision transformers draw biases at a std of 1e-6, which is as good as zero."""


def corner(values: Array) -> Array:
    """A copy of the first rows and columns."""
    table = values.reshape(len(values) if values.ndim > 1 else 1, -1) if values.size else values
    rows = table[: max(_SIDE, _SIDE**2 // max(1, table.shape[-1]))]
    return np.array(rows[..., : _SIDE**2 // max(1, len(rows))])


def signs_of_training(tensors: Sequence[Tensor]) -> dict[str, str]:
    """For each tensor that shows a sign, a clause that says what it is."""
    in_vectors = signs_in_vectors(tensors)
    found = {
        tensor.name: _in_matrix(tensor) if tensor.matrix else in_vectors[tensor.name]
        for own in _modules(tensors)
        for tensor in own
    }
    if not any(found.values()):
        unexplained = list(_unexplained(tensors))
        if shows_no_training(tensors):  # but a head may have been trained alone
            last = [tensor.name for tensor in tensors[-1:] if all(x.matrix for x in tensors)]
            unexplained = [name for name in unexplained if name in last]
        found = dict.fromkeys(unexplained, "no scheme explains its scale")
    return {name: sign for name, sign in found.items() if sign}


def signs_in_vectors(tensors: Sequence[Tensor]) -> dict[str, str]:
    """For each bias and each norm's parameter, its sign or nothing."""
    found, one_call = {}, _drawn_alike(tensors)
    for own in _modules(tensors):
        matrices = [tensor for tensor in own if tensor.matrix]
        for tensor in (tensor for tensor in own if not tensor.matrix):
            if matrices:
                found[tensor.name] = "" if one_call else _in_bias(tensor, matrices)
            else:
                found[tensor.name] = _in_norm(tensor, own)
    return found


def shows_no_training(tensors: Sequence[Tensor]) -> bool:
    """Whether any of these is as it was drawn, where training would have left a sign.

    Values that are normal stay so for long, so their lack of a sign proves little.
    """
    bounded = sum(
        bias.values.size
        for own in _modules(tensors)
        for bias in own
        if not bias.matrix and any(_is_default(bias, matrix) for matrix in own if matrix.matrix)
    )
    return bounded >= _FEW or any(untouched(tensor) or is_lost(tensor) for tensor in tensors)


def untouched(tensor: Tensor) -> bool:
    """Whether a few steps of training would have shown in it: it is constant, or has its edge."""
    if tensor.values.constant:
        return tensor.values.size > 1
    values = _varied(tensor)
    if len(values) <= _MANY or _is_normal(values):
        return False
    return bool(tensor.schemes or _kurtosis(values) < _FLAT) and _has_edge(values, tensor.dtype)


def is_lost(tensor: Tensor) -> bool:
    """Whether it is garbage throughout, and not learned values with some garbage among them."""
    if not garbage(tensor, masks=False):
        return False
    values = tensor.values
    if _SMALLEST < values.peak < LARGEST and 2 * values.tiny < values.finite:
        return False
    # A fifth of all bit patterns pass for weights, and among a few values far more may.
    most = 1 / 3 if values.size > _MANY else 0.8
    return tensor.sample is None or _usable(tensor.sample).size < most * tensor.sample.size


def _modules(tensors: Iterable[Tensor]) -> Iterable[list[Tensor]]:
    modules: dict[str, list[Tensor]] = defaultdict(list)
    for tensor in tensors:
        if tensor.real and tensor.sample is not None:
            modules[split(tensor.name)[0]].append(tensor)
    return modules.values()


def _agree(one: float, other: float, *sizes: int) -> bool:
    """Whether two stds, each from so many values, are the same within sampling error."""
    error = math.sqrt(sum(1 / (2 * size) for size in sizes))
    return min(one, other) > 0 and abs(math.log(one / other)) < _ERRORS * error


def _drawn_alike(tensors: Sequence[Tensor]) -> bool:
    """Whether one loop has drawn all that is not constant, weights and biases, at one std."""
    drawn = [x.values for x in tensors if x.real and not x.values.constant]
    largest = max(drawn, key=lambda values: values.size, default=None)
    return bool(largest and all(_agree(x.rms, largest.rms, x.size, largest.size) for x in drawn))


def _unexplained(tensors: Sequence[Tensor]) -> Iterator[str]:
    """The matrices whose scale is no scheme's, no round number, and unlike every other's."""
    matrices = [x for x in tensors if x.matrix and not x.values.constant]
    gains = {x.name: x.values.std * math.sqrt(x.kernel.fan_in) for x in matrices}
    within = [x for x in matrices[:-1] if 1 / _FAR < gains[x.name] < _FAR] + matrices[-1:]
    for one in (x for x in within if not x.schemes and x.values.std > 0):
        std, size = one.values.std, one.values.size
        typed = (digit * 10 ** math.floor(math.log10(std)) for digit in (1, 2, 5, 10))
        if not any(_agree(std, number, size) for number in typed) and not any(
            _agree(std, other.values.std, size, other.values.size)
            or _agree(gains[one.name], gains[other.name], size, other.values.size)
            for other in matrices
            if other is not one
        ):
            yield one.name


def _is_default(bias: Tensor, matrix: Tensor) -> bool:
    """Whether a bias fits PyTorch's ±1/√fan_in, or has been scaled along with its matrix."""
    if not len(values := _varied(bias)):
        return False
    summary = summarize([values])

    def fits(bound: float) -> bool:
        return has_range(summary, Uniform(-bound, bound), bias.dtype)

    scaled = 1.01 * matrix.values.peak
    return fits(matrix.kernel.fan_in**-0.5) or (
        0 < scaled < math.inf and fits(scaled) and untouched(matrix)
    )


def _in_matrix(tensor: Tensor) -> str:
    if tensor.repeats:
        return ""
    if tensor.trained:
        return "its units differ in size as no draw's do"
    if len(values := _varied(tensor)) < 2 * _EDGE:
        return ""
    if not (_is_normal(values) or _has_edge(values, tensor.dtype)):
        return "its values are neither normal nor within a sharp bound"
    # A framework's default is known by its bound, which tells more than a few values' shape does.
    bound = tensor.kernel.fan_in**-0.5
    default = abs(values.std() * math.sqrt(3) / bound - 1) < 0.1 and _kurtosis(values) < -0.6
    beyond = len(values) > 100 and tensor.values.peak > 1.01 * bound
    if default and beyond and not (tensor.schemes or untouched(tensor)):
        return "it has left the bounds of the default draw"
    return "its rows have a direction in common" if _has_spike(tensor) else ""


def _in_bias(tensor: Tensor, matrices: Sequence[Tensor]) -> str:
    """A fresh one is constant, PyTorch's default, or the lengths that weight norm keeps."""
    values = _varied(tensor)
    if not len(values) or np.abs(values).max() < _NEGLIGIBLE:
        return ""
    for matrix in matrices:
        lengths = matrix.values.rms * math.sqrt(matrix.values.size / tensor.values.size)
        slack = 2 * rounding_of(tensor.dtype)
        if _is_default(tensor, matrix) or math.isclose(tensor.values.rms, lengths, rel_tol=slack):
            return ""
        ours, theirs = tensor.values, matrix.values
        if "bias" not in tensor.name and _agree(ours.rms, theirs.rms, ours.size, theirs.size):
            return ""  # a class token beside a table of positions
    return "it is neither constant nor drawn as a bias is"


def _in_norm(tensor: Tensor, own: Sequence[Tensor]) -> str:
    """People draw a norm's scale around one, as DCGAN does, but then leave its shift at zero."""
    drawn = (x for x in own if not has_range(x.values, Uniform(0, 1), x.dtype))  # by torch.rand
    scaled = any(0 < x.values.std < abs(x.values.mean) for x in drawn)
    moved = scaled and all(len(_varied(x)) for x in own if x.values.size > 1)
    return "it has left the constant of a fresh norm" if moved and tensor.values.size > 1 else ""


def _usable(sample: Array) -> Array:
    sizes = np.abs(sample := sample.reshape(-1))
    return np.asarray(sample[(sizes > _SMALLEST) & (sizes < LARGEST)])


def _varied(tensor: Tensor) -> Array:
    """Its sample without what code puts there: zeros, runs of one value, ramps and garbage."""
    if tensor.sample is None or tensor.values.constant or is_lost(tensor):
        return np.zeros(0)
    values = _usable(tensor.sample).astype(np.float64)
    steps = np.diff(values)
    if len(values) > _EDGE and ((steps >= 0).all() or (steps <= 0).all()):
        return np.zeros(0)
    repeated = np.zeros(len(values), bool)
    if 8 * np.count_nonzero(steps == 0) > len(steps):  # fewer repeats come from rounding
        repeated[1:] |= steps == 0
        repeated[:-1] |= steps == 0
    return np.asarray(values[~repeated])


def _kurtosis(values: Array) -> float:
    """The excess kurtosis, without a stray value or two such as timm's truncated normal leaves."""
    squares = np.square(values - values.mean())
    if len(squares) > _MANY:
        squares = np.partition(squares, -2)[:-2]
    return float(squares @ squares / len(squares) / squares.mean() ** 2 - 3)


def _is_normal(values: Array) -> bool:
    return abs(_kurtosis(values)) < SIGMAS * math.sqrt(24 / len(values))


def _has_edge(values: Array, dtype: str) -> bool:
    """Whether the largest values, but for a stray one, crowd at a bound."""
    sizes = np.sort(np.partition(values, -_EDGE - 1)[-_EDGE - 1 :])[:-1] - values.mean()
    gaps = _EDGE_GAPS * (1 if _kurtosis(values) < _FLAT else 5)
    return bool(sizes[-1] - sizes[0] <= sizes[-1] * 2 * (gaps / len(values) + rounding_of(dtype)))


def _has_spike(tensor: Tensor) -> bool:
    """A random m×n matrix has no singular value beyond √m + √n times its std."""
    sample = tensor.sample
    if sample is None or min(sample.shape) < _EDGE or _usable(sample).size < sample.size:
        return False
    if tensor.schemes and sample.size == _SIDE**2:  # a spike would have raised its std as well
        return False
    table = (sample - sample.mean()) / sample.std()
    if np.abs(table).max() > 7:  # an outlier is a spike by itself
        return False
    table = (table if len(table) < table.shape[1] else table.T).astype(np.float64)
    gram = table @ table.T / (sum(map(math.sqrt, table.shape)) + _SPIKE_MARGIN) ** 2
    # A high power leaves only an eigenvalue above one, and costs less than finding them all.
    return bool(np.linalg.matrix_power(gram, 32).trace() > 1)
