import math

from initx.engine.numbers import counted, factor


def test_only_a_count_of_one_is_singular():
    assert [counted(n, "step") for n in (0, 1, 2000)] == ["0 steps", "1 step", "2,000 steps"]


def test_a_factor_of_infinitely_many_decades_is_written_out():
    assert [factor(math.inf), factor(-math.inf)] == ["inf×", "0×"]


def test_a_factor_that_rounds_up_to_ten_takes_the_next_power():
    assert [factor(math.log10(x)) for x in (9.94e-6, 9.96e-6)] == ["9.9e-06×", "1.0e-05×"]
