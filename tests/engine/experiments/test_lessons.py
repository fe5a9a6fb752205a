"""A teacher's lesson file."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from initx import InputError
from initx.engine.experiments.lessons import Lesson

LESSON = """title = "Größe"

[[step]]
say = "One."
ask = "Two?"
init = ["he", "zeros"]
network = { depth = 4, width = 8 }
select = "B"

[[step]]
say = '''
Three,
  and four.
'''
network = { kernel = "4x4" }
layer = 4
"""


def read(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "lesson.toml").write_bytes(text.encode(encoding))
    return Lesson.read(path)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_step_keeps_what_it_does_not_name_but_for_its_text(tmp_path, encoding, newline):
    lesson = read(tmp_path, LESSON.replace("\n", newline), encoding)
    first, second = lesson.steps
    assert (lesson.title, second.say, second.ask) == ("Größe", "Three, and four.", "")
    assert second.experiment.schemes == first.experiment.schemes
    assert (second.experiment.network.depth, second.experiment.network.width) == (4, 4)
    assert second.view == {"selected": 1, "layer": 4}


def test_its_data_lies_beside_it(tmp_path):
    np.save(tmp_path / "x.npy", np.eye(5))
    lesson = read(tmp_path, LESSON.replace("width = 8", 'input = "x.npy"'))
    assert lesson.steps[0].experiment.network.kernel.inputs == 5


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("layer = 4", "layer = 5", "step 2: there is no layer 5"),
        ("layer = 4", "layr = 4", "step 2: unknown key 'layr'; did you mean layer"),
        ("layer = 4", 'ask = "Why?"', "add a step that answers it"),
        ("layer = 4", 'init = "he"', "step 2: there is no scheme B"),
        ("layer = 4", 'panes = ["chart"]', "did you mean charts"),
        ("layer = 4", 'charts = "dead_fraction"', "a list of 2"),
        ("layer = 4", "depth = 4", "depth belongs in a step's network"),
        ("layer = 4", 'panes = ["planes"]', "the planes need"),
        ("layer = 4", 'panes = ["kernel"]', "needs another pane"),
        ("layer = 4", 'race = "spiral"\npanes = ["microscope"]', "a race has no microscope"),
        ("layer = 4", 'charts = ["token_cosine", "dead_fraction"]', "only a transformer"),
        ("layer = 4", "layer = ", "not valid TOML: Invalid value (at line 16"),
        ('kernel = "4x4" }', 'kernel = "3x3x2x2" }\nrace = "spiral"', "step 2: the spiral needs"),
        ('"zeros"', '"zeroes_"', "step 1: unknown"),
        ("depth = 4", "dept = 4", "unknown option 'dept'"),
        ('"One."', f'"{"long " * 99}"', "there is room for"),
        ('"One."', "1", "say must be text"),
        ("[[step]]", "[[steps]]", "did you mean step"),
        ('title = "Größe"', "", "needs a title"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_gets_one_line_before_the_terminal_is_needed(cli, tmp_path, old, new, cause):
    (tmp_path / "lesson.toml").write_text(LESSON.replace(old, new), "utf-8")
    finished = cli("learn", tmp_path / "lesson.toml")
    assert (finished.status, finished.err.count("\n")) == (2, 1)
    assert cause in finished.err and "lesson.toml" in finished.err


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named(tmp_path, encoding):
    with pytest.raises(InputError, match="not UTF-8"):
        read(tmp_path, LESSON, encoding)


LEAVES = (
    st.booleans() | st.integers(-9, 9) | st.floats(-9, 9) | st.sampled_from(["", "he", "A", "8"])
)
KEYS = "say ask init network race panes layer select charts tensor axis fit theory".split()  # noqa: SIM905
KEYS += [f"network.{name}" for name in ("depth", "kernel", "sizes", "input", "activation", "init")]


@given(
    st.dictionaries(st.sampled_from(KEYS), LEAVES | st.lists(LEAVES | st.lists(LEAVES)), max_size=2)
)
def test_any_values_give_a_lesson_or_a_message(tmp_path_factory, table):
    lines = (f"{key} = {json.dumps(value)}" for key, value in ({"say": "x"} | table).items())
    try:
        lesson = read(tmp_path_factory.getbasetemp(), 'title = "x"\n[[step]]\n' + "\n".join(lines))
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert len(lesson.steps) == 1
