"""Which parameters do the same job, by the graph and their shapes, and never by their names."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping

from ..models.trace import Layer, Use
from ..models.wiring import Wiring

Likeness = Mapping[str, tuple[Hashable, ...]]
"""For each parameter that the pass uses, four keys that its like share, from the strictest on."""


def likeness_of(wiring: Wiring) -> Likeness:
    """The first two keys pick out the same spot in every block, and the others only the same job.

    The first of each pair also asks for the same shape.
    """
    trace, spots = wiring.trace, dict(_spots(wiring))
    places: dict[str, tuple[Hashable, ...]] = {}
    for name, (layer, use) in trace.first_uses.items():
        kernel = trace.parameters[name].tensor.kernel
        job = *_job(wiring, layer, use), len(kernel.shape), kernel.window, kernel.inputs == 1
        spot = job, spots.get(layer)
        # Weights of a shape of their own that read an input have to suit that input.
        first = bool(layer.weights) and layer.signal and wiring.depth(layer) < 2
        places[name] = (spot, kernel.shape), (spot, first), (job, kernel.shape), (job, first)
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
