import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from initx.engine.errors import InputError
from initx.engine.notation import syntax
from initx.engine.notation.syntax import Call


@pytest.mark.parametrize(
    "typed",
    [
        "5x5x3x6",
        " 5 X 5 x 3 x 6 ",
        "5×5×3×6",
        "5*5*3*6",
        "5,5,3,6",
        "5 5 3 6",
        "(5, 5, 3, 6)",
        "[5, 5, 3, 6,]",
        "shape=(5, 5, 3, 6)",
        "torch.Size([5, 5, 3, 6])",
        "TensorShape([5, 5, 3, 6])",
        [5, 5, 3, 6],
        np.array([5, 5, 3, 6]),
    ],
    ids=repr,
)
def test_shapes_are_read_as_people_paste_them(typed):
    assert syntax.shape(typed) == (5, 5, 3, 6)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        *((text, "not a shape") for text in ("", "64x", "64xx64", "(64, 64", "6.5x4", "(None, 4)")),
        *((text, "not a shape") for text in ("1,024x512", "1,024", "64x64 128")),
        ("0x4", "at least 1"),
        ("-3x4", "at least 1"),
        ("4x10000000000", "past the limit"),
        ((2,) * 13, "13 axes"),
        (itertools.count(), "longer than"),
        ((10**5000,), "longer than"),
    ],
    ids=itertools.count(),
)
def test_what_is_not_a_shape_is_told_why(typed, message):
    with pytest.raises(InputError, match=message):
        syntax.shape(typed)


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("1e-3", 0.001),
        (".5", 0.5),
        ("−2", -2),
        ("5/4", 1.25),
        ("√9", 3),
        ("1/math.sqrt(16)", 0.25),
        ("1/√ 16", 0.25),
        ("4**-0.5", 0.5),
        ("-2^2", -4),
        ("6 / np.sqrt(2. * (6 + 2))", 1.5),
        ("2*1e-1", 0.2),
    ],
)
def test_numbers_may_be_arithmetic(typed, value):
    assert syntax.number()(typed, "x") == value


@pytest.mark.parametrize(
    "typed",
    [
        "",
        "nan",
        "inf",
        "1e999",
        "1/0",
        "sqrt(-1)",
        "0,5",
        "9**9**9",
        "(-8)**0.5",
        "2*",
        "1if 1else 2",
        "0x10",
        "abs(2)",
        "-" * 999,
    ],
)
def test_a_number_must_be_finite_and_is_never_evaluated(typed):
    with pytest.raises(InputError, match="x must be a finite number"):
        syntax.number()(typed, "x")


@pytest.mark.parametrize("typed", ["10000", "10,000", "10_000", "1e4", "10000.0", 10_000, 1e4])
def test_whole_numbers_are_read_as_people_type_them(typed):
    assert syntax.whole(1, 10_000)(typed, "x") == 10_000


@pytest.mark.parametrize("typed", ["1.000", "2.5", "10,00", "0", "10001", True])
def test_a_doubtful_or_out_of_range_whole_number_is_refused(typed):
    with pytest.raises(InputError):
        syntax.whole(1, 10_000)(typed, "x")


def test_a_choice_ignores_case_and_punctuation_and_suggests_the_nearest():
    read = syntax.choice("fan_in", "fan_out", backward="fan_out")
    assert [read(word, "mode") for word in ("Fan-In", "backward")] == ["fan_in", "fan_out"]
    with pytest.raises(InputError, match="unknown mode 'fan_ot'; did you mean fan_out"):
        read("fan_ot", "mode")


def test_a_call_splits_only_outside_brackets():
    call = Call.parse("f(g(1, h(2), k=3), axes=[1, 2], mode='a')", "scheme")
    assert (call.name, call.positional) == ("f", ("g(1, h(2), k=3)",))
    assert call.keywords == (("axes", "[1, 2]"), ("mode", "a"))


ARITHMETIC = st.recursive(
    st.floats(0.5, 4).map(repr),
    lambda part: st.tuples(part, st.sampled_from("+-*"), part).map(lambda p: f"({''.join(p)})"),
    max_leaves=6,
)


@given(ARITHMETIC)
def test_arithmetic_has_the_value_that_python_gives_it(typed):
    assert syntax.number()(typed, "x") == eval(typed)


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_spelt_number_reads_back_exactly(value):
    ((_, text),) = Call.parse(syntax.spell("f", {"x": value}), "scheme").keywords
    assert syntax.number()(text, "x") == value


READERS = [syntax.number(), syntax.whole(0, 99), syntax.choice("a"), syntax.shape, Call.parse]


@pytest.mark.parametrize("read", READERS, ids=["number", "whole", "choice", "shape", "call"])
@given(st.text() | st.text("0123456789x,.-+e/()[]=:_ √²٣\x1b") | st.floats() | st.integers())
def test_anything_gives_a_value_or_one_printable_line(read, typed):
    try:
        assert read(typed, "x") is not None
    except InputError as error:
        assert str(error).isprintable()
