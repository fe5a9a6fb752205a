import initx


def test_a_saved_scale_opens_at_its_first_culprit_and_n_goes_on_to_the_next(explore):
    screen = explore(report=initx.scale(widths=(32, 64, 128)).to_dict(), size=(80, 24))
    assert screen.row("▸ layer.* ×2", "✕ hidden rate")
    assert "Divide its learning rate by the width" in screen.words
    assert screen.press("n V").row("▸ head") and "Own update" in screen.row("Size at the start")
    assert "needs a multiplier" in screen.words
    assert "It breaks no rule itself" in screen.press("T").click("layer.1 ").words
