"""How each framework spells a call of one of its initializers."""

import math


def literal(value: object) -> str:
    """A value as Python source. Nine digits are all that float32 can tell apart."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, float):
        return repr(float(f"{value + 0.0:.9g}")) if math.isfinite(value) else f'float("{value}")'
    return f'"{value}"' if isinstance(value, str) else str(value)


def call(function: str, *arguments: str) -> str:
    return f"{function}({', '.join(arguments)})"


def keras_call(name: str, *values: object, **keywords: object) -> str:
    title = name.title().replace("_", "")
    return call(f"keras.initializers.{title}", *_arguments(values, keywords))


def torch_call(name: str, tensor: str, *values: object, **keywords: object) -> str:
    return call(f"torch.nn.init.{name}_", tensor, *_arguments(values, keywords))


def jax_call(name: str, *values: object, **keywords: object) -> str:
    """`zeros` and `ones` are initializers themselves; the other names return one."""
    function = f"jax.nn.initializers.{name}"
    return function if name in ("zeros", "ones") else call(function, *_arguments(values, keywords))


def _arguments(values: tuple[object, ...], keywords: dict[str, object]) -> list[str]:
    return [*map(literal, values), *(f"{key}={literal(v)}" for key, v in keywords.items())]
