"""Each distribution as code with its numbers written out, for one kernel.

Where a framework has no such initializer, this builds one from that framework's parts. A
structured distribution's shape and axes are in Keras's order, which JAX shares.
"""

import math
from collections.abc import Callable

from ..arrays import Shape
from ..schemes.distributions import Constant, Distribution, Normal, TruncatedNormal, Uniform
from ..schemes.structured import DeltaOrthogonal, Identity, Mirrored, Orthogonal, Sparse
from .calls import jax_call, keras_call, literal, torch_call

_NEVER = 8.0
"""A cut this many stds out removes one value in 1e15, which is to say none."""

_FLOAT32_TAIL = 3.5
"""Beyond this many stds, float32 has too few values of erf left for inverting it."""

_NAMED = {0.0: "zeros", 1.0: "ones"}

DRAWN_AT_ONCE = '(lambda shape, dtype="float32": keras.initializers.Constant('
"""How Keras's code starts where Keras lacks the initializer. A saved model can hold neither a
lambda nor a class that the loading program lacks, but it can hold the values that were drawn."""


def _keras(weights: Distribution, tensor: str, shape: Shape) -> str | None:
    match weights:
        case Constant(value):
            return keras_call(_NAMED[value]) if value in _NAMED else keras_call("constant", value)
        case Uniform(low, high):
            return keras_call("random_uniform", minval=low, maxval=high)
        case Normal(mean, std):
            return keras_call("random_normal", **_unless(0, mean=mean), stddev=std)
        case TruncatedNormal(mean, std, lower, upper):
            if min(-lower, upper) >= _NEVER:
                return _keras(Normal(mean, std), tensor, shape)
            if math.isclose(lower, -2) and math.isclose(upper, 2):
                return keras_call("truncated_normal", **_unless(0, mean=mean), stddev=std)
            if max(lower, -upper) > _FLOAT32_TAIL:
                return None
            # Keras cuts only at 2 stds. Staying short of ±1 keeps erfinv finite in float32.
            ends = (max(-0.9999998, min(math.erf(z / 2**0.5), 0.9999998)) for z in (lower, upper))
            uniform = f"keras.random.uniform(shape, {', '.join(map(literal, ends))}, dtype)"
            body = _shifted(mean, _times(std * 2**0.5, f"keras.ops.erfinv({uniform})"))
        case Orthogonal(shape, gain):
            orthogonal = keras_call("orthogonal", **_unless(1, gain=gain))
            if (axis := _column_axis(weights)) is None:
                return orthogonal
            moved = f"(*shape[:{axis}], *shape[{axis + 1}:], shape[{axis}])"
            body = f"keras.ops.moveaxis({orthogonal}({moved}, dtype), -1, {axis})"
        case Identity(shape, gain) if len(shape) == 2:
            return keras_call("identity", **_unless(1, gain=gain))
        case Identity():
            body = _keras_centred(weights, _eye("keras.ops", weights))
        case DeltaOrthogonal(shape, gain):
            orthogonal = keras_call("orthogonal", **_unless(1, gain=gain))
            body = _keras_centred(weights, f"{orthogonal}(shape[-2:], dtype)")
        case Mirrored():
            rows, scale = _mirrored_block(weights, "shape[-2]", "shape[-1]")
            block = f"keras.initializers.Orthogonal({scale})(({rows}, shape[-1] // 2), dtype)"
            signs = f"keras.ops.array({weights.signs}, dtype)"
            body = f"keras.ops.kron({signs}, {block})[:, : shape[-1]]"
            if weights.paired_inputs:
                body = f"keras.ops.pad({body}, [(0, shape[-2] % 2), (0, 0)])"
            if weights.centre:
                body = _keras_centred(weights, body)
        case Sparse(shape, std):
            ranks = "keras.ops.argsort(keras.random.uniform(shape), axis=1)"
            normal = f"keras.random.normal(shape, stddev={literal(abs(std))}, dtype=dtype)"
            body = f"keras.ops.where({ranks} < {weights.zeros}, 0.0, {normal})"
        case _:
            return None
    return f"{DRAWN_AT_ONCE}{body}))({shape})"


def _keras_centred(weights: Identity | DeltaOrthogonal | Mirrored, matrix: str) -> str:
    window = weights.shape[:-2]
    padding = [(at, size - 1 - at) for at, size in zip(weights.centre, window, strict=True)]
    return f"keras.ops.pad({matrix}[{', '.join(['None'] * len(window))}], {padding + [(0, 0)] * 2})"


def _jax(weights: Distribution, tensor: str, shape: Shape) -> str | None:
    match weights:
        case Constant(value):
            return jax_call(_NAMED[value]) if value in _NAMED else jax_call("constant", value)
        case Uniform(0.0, high):
            return jax_call("uniform", high)
        case Uniform(low, high):
            body = f"jax.random.uniform(key, shape, dtype, {literal(low)}, {literal(high)})"
        case Normal(mean, std):
            return _jax_shifted(mean, jax_call("normal", std))
        case TruncatedNormal(mean, std, lower, upper):
            if min(-lower, upper) >= _NEVER:
                return _jax(Normal(mean, std), tensor, shape)
            if max(lower, -upper) > _FLOAT32_TAIL:
                return None
            ends = _unless(-2, lower=lower) | _unless(2, upper=upper)
            return _jax_shifted(mean, jax_call("truncated_normal", std, **ends))
        case Orthogonal(_, gain):
            axis = _column_axis(weights)
            columns = {} if axis is None else {"column_axis": axis}
            return jax_call("orthogonal", **_unless(1, scale=gain), **columns)
        case DeltaOrthogonal(_, gain):
            return jax_call("delta_orthogonal", **_unless(1, scale=gain))
        case Identity(shape, gain) if len(shape) == 2:
            body = _times(gain, "jax.numpy.eye(*shape, dtype=dtype)")
        case Identity():
            centre = ", ".join(map(str, weights.centre))
            body = f"jax.numpy.zeros(shape, dtype).at[{centre}].set({_eye('jax.numpy', weights)})"
        case Mirrored():
            rows, scale = _mirrored_block(weights, "shape[-2]", "shape[-1]")
            block = f"jax.nn.initializers.orthogonal({scale})(key, ({rows}, shape[-1] // 2), dtype)"
            matrix = f"jax.numpy.kron(jax.numpy.array({weights.signs}), {block})[:, : shape[-1]]"
            where = [*map(str, weights.centre), f": {rows} * 2" if weights.paired_inputs else ":"]
            body = f"jax.numpy.zeros(shape, dtype).at[{', '.join(where)}].set({matrix})"
        case Sparse(_, std):
            ranks = "jax.random.uniform(jax.random.fold_in(key, 1), shape).argsort(axis=1)"
            normal = _times(abs(std), "jax.random.normal(key, shape, dtype)")
            body = f"{normal} * ({ranks} >= {weights.zeros})"
        case _:
            return None
    return f"lambda key, shape, dtype=float: {body}"


def _jax_shifted(mean: float, initializer: str) -> str:
    shifted = _shifted(mean, f"{initializer}(key, shape, dtype)")
    return f"lambda key, shape, dtype=float: {shifted}" if mean else initializer


def _torch(weights: Distribution, tensor: str, shape: Shape) -> str | None:
    match weights:
        case Constant(value) if value in _NAMED:
            return torch_call(_NAMED[value], tensor)
        case Constant(value):
            return torch_call("constant", tensor, value)
        case Uniform(low, high):
            return torch_call("uniform", tensor, low, high)
        case Normal(mean, std):
            return torch_call("normal", tensor, **_unless(0, mean=mean), std=std)
        case TruncatedNormal(mean, std):
            a, b = weights.bounds
            return torch_call("trunc_normal", tensor, **_unless(0, mean=mean), std=std, a=a, b=b)
        case Orthogonal(shape, gain):
            if (axis := _column_axis(weights)) is None:
                return torch_call("orthogonal", tensor, **_unless(1, gain=gain))
            moved = 1 if axis == len(shape) - 2 else axis + 2
            matrix = torch_call("orthogonal", "torch.empty(moved.shape)", **_unless(1, gain=gain))
            return f"moved = {tensor}.detach().movedim({moved}, 0)\nmoved.copy_({matrix})"
        case DeltaOrthogonal(_, gain):
            empty = f"torch.empty({tensor}.shape[:2])"
            matrix = torch_call("orthogonal", empty, **_unless(1, gain=gain))
            centre = f"{tensor}.detach()[:, :, {', '.join(map(str, weights.centre))}]"
            return f"{torch_call('zeros', tensor)}\n{centre} = {matrix}"
        case Identity(shape, gain, groups):
            name = "eye" if len(shape) == 2 else "dirac"
            filled = torch_call(name, tensor, **_unless(1, groups=groups))
            return filled if gain == 1 else f"{filled}\n{tensor}.detach().mul_({literal(gain)})"
        case Mirrored():
            rows, scale = _mirrored_block(weights, "inputs", "outputs")
            signs = [list(column) for column in zip(*weights.signs, strict=True)]
            where = ", ".join([":", ": matrix.shape[1]", *map(str, weights.centre)])
            return (
                f"outputs, inputs = {tensor}.shape[:2]\n"
                f"u = torch.nn.init.orthogonal_(torch.empty(outputs // 2, {rows}), {scale})\n"
                f"matrix = torch.kron(torch.tensor({signs}), u)[:outputs]\n"
                f"{tensor}.detach().zero_()[{where}] = matrix"
            )
        case Sparse(_, std, sparsity):
            # In full, since PyTorch rounds sparsity · outputs up.
            return f"torch.nn.init.sparse_({tensor}, {sparsity!r}, std={literal(abs(std))})"
        case _:
            return None


def _mirrored_block(weights: Mirrored, inputs: str, outputs: str) -> tuple[str, str]:
    """The rows and the gain of U, as code that stays right for other widths."""
    if weights.paired_inputs:
        ratio = f"max(1, ({outputs} // 2) / ({inputs} // 2))"
        return f"{inputs} // 2", _times(weights.gain, f"{ratio} ** 0.5")
    return inputs, _times(weights.gain, f"max(2, {outputs} // 2 * 2 / {inputs}) ** 0.5")


def _column_axis(weights: Orthogonal) -> int | None:
    """None where it is the output axis, or as good as: a matrix's transpose is orthogonal too."""
    rank = len(weights.shape)
    axis = weights.column_axis % rank
    return None if rank == 2 or axis == rank - 1 else axis


def _eye(module: str, weights: Identity) -> str:
    """The matrix at the centre of a dirac kernel."""
    groups = weights.groups
    eye = f"{module}.eye(shape[-2], shape[-1]{f' // {groups}' if groups > 1 else ''}, dtype=dtype)"
    tiled = f"{module}.tile({eye}, (1, {groups}))" if groups > 1 else eye
    return _times(weights.gain, tiled)


def _times(factor: float, values: str) -> str:
    return values if factor == 1 else f"{literal(factor)} * {values}"


def _shifted(mean: float, values: str) -> str:
    return f"{literal(mean)} + {values}" if mean else values


def _unless(default: float, **argument: float) -> dict[str, float]:
    return {key: value for key, value in argument.items() if not math.isclose(value, default)}


WRITERS: dict[str, Callable[[Distribution, str, Shape], str | None]] = {
    "keras": _keras,
    "torch": _torch,
    "jax": _jax,
}
"""Each takes a distribution, the name of PyTorch's tensor, and the shape in Keras's order."""
