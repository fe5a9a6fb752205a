from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from initx.engine.models.common.branches import branches

PARTS = st.sampled_from(["0", "10", "fc", "weight", "bias", "a, b", '"); x("', "\\", "é\n\x1b\0"])
NAMES = st.lists(PARTS, min_size=1, max_size=3).map(".".join)
CHOICES = st.tuples(
    st.sampled_from([(), (4,), (4, 4), (4, 8), (2, 2, 2)]), st.sampled_from([None, "a", "b", "c"])
)


@given(st.dictionaries(NAMES, CHOICES, min_size=1, max_size=30))
def test_the_code_gives_each_parameter_its_own_statement_whatever_its_name(chosen):
    chosen["planned"] = ((4, 4), "a")
    parameters = {
        name: SimpleNamespace(shape=x, ndim=len(x), got=None) for name, (x, _) in chosen.items()
    }
    plan = {name: f"p.got = {mark!r}" for name, (_, mark) in chosen.items() if mark}
    lines = ["for name, p in model.named_parameters():"]
    lines += branches(plan, {name: p.shape for name, p in parameters.items()})
    exec("\n".join(lines), {"model": SimpleNamespace(named_parameters=parameters.items)})
    assert [p.got for p in parameters.values()] == [mark for _, mark in chosen.values()]
    assert all(line.isascii() and line.isprintable() for line in lines)
