"""A module of Flax or Equinox as named parameters."""

from typing import Any

from ...names import in_tree_order
from ..adapter import Setup
from ..common.numpy_listing import NumpyListing
from ..common.seeds import seeded
from .inputs import JaxInputs, read_inputs
from .subject import library_of, pure_model


def listing(model: Any, given: object, setup: Setup) -> NumpyListing:
    library = library_of(model)
    # Only an unbound module of linen needs inputs to have parameters. Equinox's may hold a State.
    needs_inputs = library == "linen" and model.scope is None
    inputs = JaxInputs()
    if needs_inputs or given is not None:
        inputs = read_inputs(given, setup, model.__call__)
    with seeded(setup.seed):
        pure = pure_model(library, model, inputs, setup)
    names = list(pure.parameters)
    if library != "equinox":  # Flax sorts them as text
        names.sort(key=in_tree_order if library == "linen" else lambda name: _places(model, name))
    parameters = {name: pure.parameters[name] for name in names}
    ordered = library != "linen"
    return NumpyListing(
        pure.framework, parameters, pure.layout, ordered, pure.dialect, pure.changed, setup.seed
    )


def _places(module: Any, name: str) -> list[int]:
    """For each step of a name, how many of its owner's attributes were set before it."""
    places = []
    for step in name.split("."):
        held = module if isinstance(module, dict) else getattr(module, "__dict__", {})
        keys = list(map(str, held))
        places.append(int(step) if step.isdecimal() else keys.index(step) if step in keys else 0)
        module = list(held.values())[keys.index(step)] if step in keys else None
    return places
