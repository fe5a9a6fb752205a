import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from initx.engine.results.race import SIDE, Points
from initx.engine.results.run import Run
from initx.tui import plain
from initx.tui.charts.cells import width_of
from initx.tui.charts.lines import Chart, ChartedRun
from initx.tui.charts.planes import planes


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


@pytest.mark.parametrize("level", [1, 3, 9.5])
def test_labels_that_crowd_one_row_keep_the_order_of_their_lines(level):
    rows = drawn(*([level * times] * 2 for times in (1.02, 1, 1.04)), height=5)
    assert "".join(row[-1] for row in rows).replace(" ", "") == "CAB"


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([1, 17], ["20", "10", "1"]),
        ([0.9, 1.1], ["10", "1", "0.1"]),  # a flat line looks flat
        ([0.3, 400], ["1e+03", "100", "10", "1", "0.1"]),
    ],
)
def test_an_axis_of_few_decades_ends_at_a_round_value_near_the_data(values, labels):
    assert [row.split("┤")[0].strip() for row in drawn(values) if "┤" in row] == labels


def test_a_band_tints_the_rows_that_it_covers_and_no_more():
    edges = {"": 1, "_p05": 10**-0.45, "_p95": 10**0.45}  # nine tenths of a row in all
    figures = {f"activation_std{edge}": np.full(9, value) for edge, value in edges.items()}
    banded = ChartedRun(0, Run("", None, 1, "float64", figures))
    wide = ChartedRun(1, Run("", None, 1, "float64", {"activation_std": np.logspace(-5, 5, 9)}))
    lines = Chart([banded, wide], "activation_std", 60, 12).lines()
    assert [y for y, line in enumerate(lines) if any("on-" in style for _, style in line)] == [5]


values = st.floats(min_value=0) | st.sampled_from([math.nan, 0, 1, 5e-324, 1e308])


@settings(max_examples=50)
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


@pytest.mark.parametrize("ascii", [False, True])
def test_a_boundary_is_drawn_where_it_lies(ascii):
    """Class 1 has the upper right quarter, and so has its one point."""
    y, x = np.mgrid[1 : -1 : SIDE * 1j, -1 : 1 : SIDE * 1j]
    boundary = (0.5 + np.minimum(x, y) / 2).reshape(-1)
    points = Points(*np.array([[0.6, -0.6], [0.6, -0.6], [1, 0]]))
    lines = planes(points, [([], boundary, "")], 18, 5, tints=False, ascii=ascii)
    rows = ["".join(text for text, _ in line).rstrip() for line in lines[1:]]
    one, zero = "#." if ascii else "█·"
    upper, lower = zero * 4 + one * 4, zero * 8
    assert [plain.drawn(row[10:]) if ascii else row[10:] for row in rows] == [upper] * 2 + [
        lower
    ] * 2
    assert (rows[0][6], rows[3][1]) == ("x", "o")


def test_named_lines_that_end_together_are_labelled_in_the_order_in_which_they_run():
    def named(name, values):
        run = Run(name, None, 0, "float32", {"activation_std": np.array(values)})
        return ChartedRun(0, run, name=name)

    lines = [named("low", [1e-6, 1e-3, 1.01]), named("high", [1, 1, 1])]
    text = "".join(t for line in Chart(lines, "activation_std", 40, 8).lines() for t, _ in line)
    assert text.index("high") < text.index("low")
