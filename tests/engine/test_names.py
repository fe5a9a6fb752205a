import pytest

from initx.engine.names import role_of, starred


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
