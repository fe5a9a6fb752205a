import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from initx import InputError
from initx.engine.notation.labels import Labels

CLASSES = [0, 1, 0, 2]


def numbers(given):
    return Labels.read(given).for_rows(4, "the input").numbers.tolist()


@pytest.mark.parametrize(
    "array",
    [
        [7, -1, 7, 3],
        [[7.0], [2], [7], [3]],
        ["b", "a", "b", "c"],
        [b"b", b"a", b"b", b"c"],
        np.eye(3)[CLASSES],
    ],
    ids=str,
)
def test_an_array_may_hold_numbers_names_or_one_hot_rows(array, tmp_path):
    np.save(tmp_path / "y.npy", array)
    assert numbers(tmp_path / "y.npy") == numbers(array) == CLASSES


@pytest.mark.parametrize(
    "text",
    [
        "cat\ndog\ncat\nhen",
        '\ufefflabel\r\ncat\r\n"a, b"\r\n cat ,\r\nhen\r\n\r\n',
        ",0\n0,cat\n1,dog\n2,cat\n3,hen\n",
        "size;Label\n1,5;cat\n2;dog\n3;cat\n4;hen\n",
        "Animals\nsource,zoo\n\nsize,class\n1,cat\n2,target\n3,cat\n4,hen\n",
        "a,b,c\n1,0,0\n0,1,0\n1,0,0\n0,0,1\n",
        "1\n2\n1.000e+00\n0\n",
    ],
)
def test_a_text_file_has_a_label_a_line_and_perhaps_a_heading(text, tmp_path):
    (tmp_path / "y.csv").write_bytes(text.encode())
    assert numbers(tmp_path / "y.csv") == CLASSES


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"0\n1\nNaN\n1", "nan or no label in row 2"),
        (b"0\n1\n0.5\n1", "'0.5' in row 2"),
        (b"0,cat\n1,dog", "2 columns and none headed"),
        (b"a\nb\na\nb\na", "4 rows, but .* has 5"),
        (b"", "has 0"),
        (b"\x93\x00", "neither UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(content, words, tmp_path):
    (tmp_path / "y.txt").write_bytes(content)
    with pytest.raises(InputError, match=words):
        numbers(tmp_path / "y.txt")


@given(st.lists(st.integers(-3, 3) | st.sampled_from(["cat", "dog"]), min_size=1))
def test_two_rows_share_a_class_only_if_they_share_a_label(labels):
    read = Labels.read(labels)
    assert len(set(zip(labels, read.numbers, strict=True))) == len(set(labels)) == read.classes
