from initx.engine.numbers import counted


def test_only_a_count_of_one_is_singular():
    assert [counted(n, "step") for n in (0, 1, 2000)] == ["0 steps", "1 step", "2,000 steps"]
