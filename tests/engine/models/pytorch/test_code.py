from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from initx.engine.models.common.branches import branches

PARTS = st.sampled_from(["0", "10", "fc", "weight", "bias", "a, b", '"); x("', "\\", "é\n\x1b\0"])
NAMES = st.lists(PARTS, min_size=1, max_size=3).map(".".join)
CHOICES = st.tuples(st.integers(0, 3), st.sampled_from([None, "a", "b", "c"]))


@given(st.dictionaries(NAMES, CHOICES, min_size=1, max_size=30))
def test_the_code_gives_each_parameter_its_own_statement_whatever_its_name(chosen):
    chosen["planned"] = (2, "a")
    parameters = {name: SimpleNamespace(ndim=rank, got=None) for name, (rank, _) in chosen.items()}
    plan = {name: f"p.got = {mark!r}" for name, (_, mark) in chosen.items() if mark}
    lines = ["for name, p in model.named_parameters():"]
    lines += branches(plan, {name: p.ndim for name, p in parameters.items()})
    exec("\n".join(lines), {"model": SimpleNamespace(named_parameters=parameters.items)})
    assert [p.got for p in parameters.values()] == [mark for _, mark in chosen.values()]
    assert all(line.isascii() and line.isprintable() for line in lines)
