import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from initx.engine.results.run import Run
from initx.tui.charts.cells import width_of
from initx.tui.charts.lines import Chart, ChartedRun


def drawn(*curves, width=60, height=12, figure="activation_std", **options):
    runs = [
        Run("", None, 1, "float64", dict.fromkeys(("activation_std", figure), np.array(c, float)))
        for c in curves
    ]
    series = [ChartedRun(slot, run, slot == 0) for slot, run in enumerate(runs)]
    lines = Chart(series, figure, width, height, **options).lines(0)
    assert [width_of(line) for line in lines] == [width] * height
    return ["".join(text for text, _ in line) for line in lines]


@pytest.mark.parametrize("exponent", [-40, 0, 40])
def test_a_level_line_lies_on_the_row_of_its_tick(exponent):
    rows = drawn([10.0**exponent] * 9, np.logspace(-60, 60, 9), ascii=True, height=14)
    label = f"1e{exponent:+03d}┤" if exponent else " 1┤"
    assert [label in row for row in rows] == ["*" * 20 in row for row in rows]


def test_lines_that_end_together_are_labelled_where_they_run_apart():
    rows = drawn(np.logspace(-60, 0, 11), np.logspace(60, 0, 11))
    (a,), (b,) = ([y for y, row in enumerate(rows) if letter in row] for letter in "AB")
    assert b < 3 < 8 < a


values = st.floats(min_value=0) | st.sampled_from([math.nan, 0, 1, 5e-324, 1e308])


@given(
    st.integers(2, 30).flatmap(
        lambda n: st.lists(st.lists(values, min_size=n, max_size=n), min_size=1, max_size=3)
    ),
    st.integers(0, 70),
    st.integers(0, 15),
    st.booleans(),
)
def test_any_figures_fill_exactly_the_space_that_is_given(curves, width, height, fit):
    assert len(drawn(*curves, width=width, height=height, fit=fit)) == height
