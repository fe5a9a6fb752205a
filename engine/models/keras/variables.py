"""A Keras model's layers and variables under the user's names, and code that changes them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import keras

from ..common.branches import branches
from ..common.numpy_code import Dialect, Initializers
from ..user_errors import as_input_error

_ARGUMENTS = {"recurrent_kernel": "recurrent", "depthwise_kernel": "depthwise"}
_ARGUMENTS |= {"pointwise_kernel": "pointwise"}


def children(layer: Any) -> list[Any]:
    """A layer's own layers, which only a Model lists in public."""
    return list(layer._flatten_layers(include_self=False, recursive=False))


def is_seed(variable: Any) -> bool:
    return bool(variable.name == "seed_generator_state")


@dataclass(frozen=True, eq=False)
class Variables:
    model: Any

    @cached_property
    def layers(self) -> dict[str, Any]:
        """The layers by their path, such as `encoder.dense`. A shared one has its first."""
        found: dict[int, tuple[str, Any]] = {}
        taken: set[str] = set()

        def visit(layer: Any, path: str) -> None:
            if id(layer) not in found:
                found[id(layer)] = (path := _free(path, taken)), layer
                for child in children(layer):
                    visit(child, f"{path}.{child.name}".lstrip("."))

        visit(self.model, "")
        return dict(found.values())

    @cached_property
    def owned(self) -> dict[str, tuple[Any, Any]]:
        """Each weight with the innermost layer that holds it."""
        owners = {id(v): (path, x) for path, x in self.layers.items() for v in _own_weights(x)}
        taken: set[str] = set()
        return {
            _free(f"{path}.{weight.name}".lstrip("."), taken): (weight, layer)
            for weight in self.model.weights
            for path, layer in [owners[id(weight)]]
        }

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """The weights that training changes, or would if their layer were not frozen."""
        return {
            name: weight
            for name, (weight, layer) in self.owned.items()
            if weight.trainable or any(weight is own for own in layer._trainable_variables)
        }

    @property
    def frozen(self) -> frozenset[str]:
        learning = set(map(id, self.model.trainable_weights))
        return frozenset(name for name, v in self.parameters.items() if id(v) not in learning)

    def changed(self, code: str) -> dict[str, Any]:
        """The weights' values after some code, which leaves the model as it is."""
        with keras.StatelessScope(initialize_variables=False):
            exec(code, {"model": self.model})
            return {name: weight.value for name, (weight, _) in self.owned.items()}

    @property
    def dialect(self) -> Dialect:
        home = "keras.initializers"
        spelling = Initializers(
            lambda name: f'"{name}"',
            f"{home}.Constant({{}})",
            f"{home}.RandomNormal(stddev={{}})",
            f'{home}.VarianceScaling({{}}, "fan_in")',
            f"{home}.Orthogonal({{}})",
            self._argument,
        )
        return Dialect(self._loop, spelling)

    def _argument(self, name: str) -> str | None:
        weight, layer = self.owned[name]
        stems = (
            _ARGUMENTS.get(weight.name, weight.name),
            *(["depthwise"] if weight.name == "kernel" else []),
        )
        return next((f"{s}_initializer" for s in stems if hasattr(layer, f"{s}_initializer")), None)

    def _loop(self, statements: Mapping[str, str]) -> list[str]:
        """Picks weights by path, unless that needs a name that Keras made up and numbers anew."""
        weights = {name: weight for name, (weight, _) in self.owned.items()}
        paths = {name: weight.path.replace("/", ".") for name, weight in weights.items()}
        start, spelling = "for weight in model.weights:", 'weight.path.replace("/", ".")'

        def chosen() -> list[str]:
            shapes = {paths[name]: tuple(weight.shape) for name, weight in weights.items()}
            return branches({paths[name]: line for name, line in statements.items()}, shapes)

        quoted = re.findall(r'"(.*?)"', "".join(chosen()))
        mentioned = {part for text in quoted for part in text.split(".")}
        if len(set(paths.values())) < len(paths) or not mentioned.isdisjoint(self._made_up()):
            paths = {name: f"{n}.{weight.name}" for n, (name, weight) in enumerate(weights.items())}
            start = "for index, weight in enumerate(model.weights):"
            spelling = 'f"{index}.{weight.name}"'
        return [
            "import numpy as np",
            "",
            start,
            f"    name, p = {spelling}, weight.numpy().copy()",
            *chosen(),
            "    weight.assign(p)",
        ]

    def _made_up(self) -> Iterator[str]:
        for layer in self.layers.values():
            if re.fullmatch(rf"{type(layer).__name__}\d*", layer.name.replace("_", ""), re.I):
                yield layer.name
        yield from (w.name for w in self.model.weights if re.fullmatch(r"variable[_\d]*", w.name))


def _own_weights(layer: Any) -> list[Any]:
    return [*layer._trainable_variables, *layer._non_trainable_variables]


def _free(name: str, taken: set[str]) -> str:
    """Keras lets two layers of a subclassed model, or two weights of a layer, share a name."""
    free, count = name, 1
    while free in taken:
        free = f"{name}#{(count := count + 1)}"
    taken.add(free)
    return free


def built(model: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    """The model, with the weights that its first call would give it if it has none yet."""
    if not all(layer.built for layer in Variables(model).layers.values()):

        def symbolic(value: Any) -> Any:
            known = keras.ops.is_tensor(value)
            return keras.KerasTensor(tuple(value.shape), keras.ops.dtype(value)) if known else value

        args, kwargs = keras.tree.map_structure(symbolic, (args, dict(kwargs)))
        with as_input_error(lambda: "as the model was built"):
            model.compute_output_spec(*args, **kwargs) if model.built else model(*args, **kwargs)
    return model
