import pytest

from initx.engine.names import blocks_of, role_of, starred


@pytest.mark.parametrize(
    ("name", "role"),
    [
        ("h.5.mlp.fc1", "h.*.mlp.fc1"),
        ("conv12.weight", "conv*.weight"),
        ("dense_3/kernel", "dense_*/kernel"),
        ("blocks[2].ln1", "blocks[*].ln1"),
        ("head", "head"),
    ],
)
def test_a_role_is_a_name_without_the_number_of_its_block(name, role):
    assert role_of(name) == role


def test_only_the_numbers_that_differ_are_starred():
    assert starred(["stage.1.block.0.fc2", "stage.1.block.10.fc2"]) == "stage.1.block.*.fc2"


@pytest.mark.parametrize(
    ("chosen", "others", "blocks"),
    [
        (
            ["h.0.add(h.0.attn)", "h.0", "h.1.add()", "h.1", "h.2", "ln_f"],
            ["h.2.mlp"],
            [0, 0, 1, 1, 2, 2],
        ),
        (
            ["stem", "layer1.0", "layer1.1", "layer2.0"],
            ["layer1.0.a", "layer1.1.a", "layer2.0.a"],
            [0, 0, 1, 2],
        ),
        (["add(Block_0/a)", "add(Block_1/a)", "add(Block_10/a)"], [], [0, 1, 2]),
        (["features.0", "features.2", "features.4"], [], None),
        (["relu1", "relu2", "relu3"], [], None),
    ],
)
def test_blocks_are_numbered_modules_that_hold_others(chosen, others, blocks):
    assert blocks_of(chosen, chosen + others) == blocks
