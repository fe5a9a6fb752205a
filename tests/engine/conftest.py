import sys

import pytest

from initx.engine.models.common.lapses import Lapses


@pytest.fixture(autouse=True)
def _seeded():
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _no_lapse(request, monkeypatch):
    """A failure in measuring costs a user one figure. Here it must not go unseen."""
    if "lapse" not in request.node.name.split("_"):
        monkeypatch.setattr(Lapses, "attempt", lambda self, what, where, work, *given: work(*given))
