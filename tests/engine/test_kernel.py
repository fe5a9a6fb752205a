import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from initx.engine.errors import InputError
from initx.engine.kernel import Kernel


@pytest.mark.parametrize(
    ("shape", "layout", "field", "fans"),
    [
        ("1000x200", "keras", 1, (1000, 200)),
        ("1000x200", "torch", 1, (200, 1000)),
        ("5x5x3x6", "keras", 25, (75, 150)),
        ("6x3x5x5", "torch", 25, (75, 150)),
        ("5x5x3x6", "torch", 18, (90, 90)),
        ("2x3x4x5x6x7", "keras", 120, (720, 840)),
        ("128x1024", "keras", 1, (128, 1024)),
        ("7", "keras", 1, (7, 7)),
        ("()", "keras", 1, (1, 1)),
    ],
)
def test_fans_follow_the_layout(shape, layout, field, fans):
    kernel = Kernel.parse(shape, layout)
    assert (kernel.receptive_field, (kernel.fan_in, kernel.fan_out)) == (field, fans)


def test_a_pasted_torch_size_is_in_torch_layout_unless_told_otherwise():
    assert Kernel.parse("torch.Size([6, 3, 5, 5])").layout == "torch"
    assert Kernel.parse("torch.Size([6, 3, 5, 5])", "keras").layout == "keras"


def test_a_real_torch_size_is_in_torch_layout():
    torch = pytest.importorskip("torch")
    assert Kernel.parse(torch.empty(6, 3, 5).shape) == Kernel((6, 3, 5), "torch")


def test_layouts_go_by_their_frameworks_names():
    assert [Kernel.parse("2x3", name).layout for name in ("PyTorch", "jax")] == ["torch", "keras"]
    with pytest.raises(InputError, match="unknown layout 'nchw'"):
        Kernel.parse("2x3", "nchw")


def test_axes_are_labelled_in_their_order():
    assert Kernel((5, 4, 3, 6)).labelled == "window 5×4 · in 3 · out 6"
    assert Kernel((6, 3, 5, 4), "torch").labelled == "out 6 · in 3 · window 5×4"


@given(st.lists(st.integers(1, 4), min_size=2, max_size=6).map(tuple))
def test_weights_are_laid_out_as_porting_to_pytorch_transposes_them(shape):
    *window, inputs, outputs = shape
    kernel = Kernel.of(tuple(window), inputs, outputs, "torch")
    weights = np.arange(kernel.size).reshape(shape)
    assert kernel.keras_shape == shape
    assert np.array_equal(kernel.laid_out(weights), np.moveaxis(weights, (-1, -2), (0, 1)))
