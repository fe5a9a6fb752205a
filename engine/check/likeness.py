"""Which parameters do the same job, by the graph and their shapes, and never by their names."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

from ..models.trace import Layer, Use
from ..models.wiring import Wiring


class Place(NamedTuple):
    """Keys that a parameter shares with its like, from the strictest on."""

    spot_and_shape: Hashable
    spot: Hashable
    """The same in every block."""
    job_and_shape: Hashable
    job: Hashable
    """The same wherever a layer and those that read it do the same thing."""
    kind: Hashable
    """The same for all matrices of one kind on a trunk."""


Likeness = Mapping[str, Place]
"""For each parameter that the pass uses."""


def likeness_of(wiring: Wiring) -> Likeness:
    trace, spots, places = wiring.trace, dict(_spots(wiring)), {}
    for name, (layer, use) in trace.first_uses.items():
        kernel = trace.parameters[name].tensor.kernel
        form = len(kernel.shape), kernel.window, kernel.inputs == 1
        job = *_job(wiring, layer, use), form
        spot = job, spots.get(layer)
        kind = form if use.role == "matrix" and layer in wiring.trunk else job
        places[name] = Place((spot, kernel.shape), spot, (job, kernel.shape), job, kind)
    return places


def _job(wiring: Wiring, layer: Layer, use: Use) -> tuple[Hashable, ...]:
    readers = frozenset(reader.kind for reader in wiring.fed(layer))
    where = layer.signal, layer in wiring.heads, layer in wiring.branch_ends
    # A bias is often drawn by the fan-in of its matrix.
    fans = tuple(matrix.fan_in for matrix in layer.using("matrix") if use.role == "shift")
    return layer.kind, readers, where, use.role, layer.uses.index(use), fans


def _spots(wiring: Wiring) -> Iterator[tuple[Layer, Hashable]]:
    """How many matrices deep a layer is in its branch, and its turn among those read with it.

    The turn tells a query from a key and a value.
    """
    forks: dict[Layer, int] = {}
    turns = Counter[Hashable]()
    for layer in (layer for layer in wiring.trace.layers if layer.signal):
        on_trunk, parent = layer in wiring.trunk, wiring.main.get(layer)
        forks[layer] = wiring.depth(layer) if on_trunk else forks[parent] if parent else 0
        if layer.uses:
            readers = wiring.fed(layer, through_norms=True)
            together = layer.kind, min((x.index for x in readers), default=layer.index)
            turns[together] += 1
            yield layer, (on_trunk, wiring.depth(layer) - forks[layer], turns[together])
