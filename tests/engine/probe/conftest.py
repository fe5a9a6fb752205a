import gc
import sys

import pytest


@pytest.fixture(autouse=True, scope="module")
def _frozen_heap():
    """A full collection would go through every object of four frameworks, for half a second."""
    gc.freeze()


@pytest.fixture(autouse=True)
def _seeded():
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)
