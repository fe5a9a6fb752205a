"""A checkpoint as named parameters. Its fix is NumPy code for a dict of arrays, `weights`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from ..arrays import Array
from ..checkpoints.readers.stored import Stored
from ..models.common.branches import branches
from ..models.common.numpy_code import statements
from ..models.common.seeds import seeded
from ..models.plan import Plan
from ..names import in_tree_order, split, steps_of


@dataclass(frozen=True, eq=False)
class SavedListing:
    tensors: Sequence[Stored]
    ordered: bool
    seed: int
    framework = "checkpoint"

    @classmethod
    def of(cls, tensors: Sequence[Stored], seed: int) -> Self:
        """A file that sorts its names as text is put in the order of their numbers."""
        # Equinox stores a model's Python numbers too, such as a dropout's rate.
        tensors = [tensor for tensor in tensors if tensor.shape or not tensor.name.isdecimal()]
        if any(split(tensor.name)[1].endswith("kernel") for tensor in tensors):
            tensors = [
                t if split(t.name)[1].startswith("weight") else replace(t, layout="keras")
                for t in tensors
            ]
        # Safetensors sorts by dtype first, and a tree sorts the keys of each level.
        runs = [
            [t.name for t in tensors if t.dtype == dtype] for dtype in {t.dtype for t in tensors}
        ]
        by_alphabet = all(
            run in (sorted(run), sorted(run, key=steps_of), sorted(run, key=in_tree_order))
            for run in runs
        )
        if by_alphabet:
            tensors = sorted(tensors, key=lambda tensor: in_tree_order(tensor.name))
        return cls(tensors, not by_alphabet or all(t.name.isdecimal() for t in tensors), seed)

    def code(self, plan: Plan) -> str:
        shapes = {tensor.name: tensor.shape for tensor in self.tensors}
        body = branches(statements(plan, {x.name: x.kernel for x in self.tensors}), shapes)
        return "\n".join(["import numpy as np", "", "for name, p in weights.items():", *body])

    def after(self, code: str) -> Sequence[Stored]:
        """The code runs on one tensor at a time, as it is read, so that memory stays small."""
        program = compile(code, "<fix>", "exec")

        def blocks(place: int) -> Iterator[Array]:
            values = self.tensors[place].values()
            with seeded(self.seed + place):
                exec(program, {"weights": {self.tensors[place].name: values}})
            yield values.reshape(-1)

        return [replace(t, read=partial(blocks, place)) for place, t in enumerate(self.tensors)]
