"""What a model is called with: the user's own arguments, or a batch that initx has made."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Self, TypeVar

from ...errors import InputError, quoted
from ...numbers import dimensions

Native = TypeVar("Native")
"""A framework's own type of array."""


@dataclass(frozen=True, eq=False)
class Inputs(ABC, Generic[Native]):
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    targets: tuple[Any, ...] = ()
    loss: Callable[..., Any] | None = None
    """The user's, which takes the model's output and then the targets."""

    NOUN: ClassVar[str]
    """What a message calls one of its arrays."""

    @classmethod
    def arranged(cls, given: object, method: Callable[..., Any]) -> Self:
        """The inputs that one argument, a tuple of them or a dict of keywords stands for."""
        if isinstance(given, tuple | list):
            return cls(tuple(given))
        if isinstance(given, Mapping) and _are_keywords(
            given, signature := inspect.signature(method)
        ):
            # In the order of the signature, so that labels do not become layer 0.
            return cls(
                (), {name: given[name] for name in (*signature.parameters, *given) if name in given}
            )
        if not (isinstance(given, Mapping) or cls((given,)).arrays):
            raise InputError(
                f"inputs must be a {cls.NOUN}, a tuple of arguments or a dict of keywords, not "
                f"{quoted(type(given).__name__)}"
            )
        return cls((given,))

    def scored(self, output: object) -> object:
        if self.loss is None:
            return output
        return {"loss": self.loss(output, *self.targets), "output": output}

    @property
    def size(self) -> int:
        arrays: list[Any] = self.arrays
        return sum(math.prod(array.shape) for array in arrays if self.holds_values(array))

    @property
    @abstractmethod
    def arrays(self) -> list[Native]: ...

    @abstractmethod
    def holds_values(self, array: Native) -> bool: ...

    @property
    def first(self) -> Native:
        """Layer 0: the first array with a batch of examples, rather than of labels or times."""
        usable: list[Any] = list(filter(self.holds_values, self.arrays))
        if not usable:
            meta = any(getattr(array, "is_meta", False) for array in self.arrays)
            hint = "; make them outside the meta device" * meta
            raise InputError(f"the inputs hold no dense {self.NOUN} with values in it{hint}")
        first: Native = next((array for array in usable if array.ndim > 1), usable[0])
        return first

    @property
    def settings(self) -> dict[str, Any]:
        first: Any = self.first
        return {"input_shape": list(first.shape), "input_dtype": dtype_name(first.dtype)}

    def __str__(self) -> str:
        shape, dtype = self.settings.values()
        return f"{dimensions(shape, '×')} {dtype}"


def dtype_name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


def _are_keywords(given: Mapping[str, Any], signature: inspect.Signature) -> bool:
    """Whether a dict holds keywords, and is not one argument, as a batch of features is."""
    try:
        signature.bind(**given)
    except TypeError:
        return not signature.parameters.keys().isdisjoint(given)
    return True
