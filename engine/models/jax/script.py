"""A loop that is written by hand in JAX is compiled as a whole, and cannot be followed."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from ...errors import InputError
from ..diary import Diary

_BY_HAND = (
    "run cannot follow a JAX loop that is written by hand; give its model, data, loss and "
    "optimizer to `initx check`"
)


def when_computed(call: Callable[[Any], None], values: Any) -> None:
    """Has a compiled step hand some of its values to a function, each time that it runs."""
    jax.debug.callback(call, values)


def follow(diary: Diary) -> None:
    """Ends the script when it takes a gradient outside Keras's `fit`."""

    def refusing(transform: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(transform)
        def transformed(*args: Any, **kwargs: Any) -> Callable[..., Any]:
            gradient = transform(*args, **kwargs)

            @functools.wraps(gradient)
            def guarded(*args: Any, **kwargs: Any) -> Any:
                if not diary.busy:
                    diary.end(InputError(_BY_HAND))
                return gradient(*args, **kwargs)

            return guarded

        return transformed

    jax.grad, jax.value_and_grad = refusing(jax.grad), refusing(jax.value_and_grad)
