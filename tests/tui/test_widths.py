import pytest
from rich.cells import cell_len

import initx
from initx.engine.results.scaling import Fold, LayerScaling
from initx.tui.charts.widths import width_chart


def test_a_saved_scale_opens_at_its_first_culprit_and_n_goes_on_to_the_next(explore):
    screen = explore(report=initx.scale(widths=(32, 64, 128)).to_dict(), size=(80, 24))
    assert screen.row("▸ layer.* ×2", "✕ hidden rate")
    assert "Divide its learning rate by the width" in screen.words
    assert screen.press("n V down enter").row("▸ head") and "Own update" in screen.row(
        "Size at the start"
    )
    assert "needs a multiplier" in screen.words
    assert "It breaks no rule itself" in screen.press("T").click("layer.1 ").words
    assert "a slope against the width" in screen.press("?").words
    assert "decade" not in screen.text


@pytest.mark.parametrize("size", [(0, 0), (9, 3), (38, 7), (80, 12)])
def test_a_chart_with_wide_names_fills_exactly_its_space(size):
    layer = LayerScaling("初期化.字" * 2, "", "hidden", 1, {"size": (1, 3, 9)}, {"size": 1}, "rule")
    lines = width_chart((8, 10, 4096), [Fold((layer,))], "size", *size)
    assert [cell_len("".join(text for text, _ in line)) for line in lines] == [size[0]] * size[1]
    assert any("字" in text for line in lines for text, _ in line) == (size[0] > 30)
