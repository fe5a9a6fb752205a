import json
from pathlib import Path

import pytest

RELEASE = Path(__file__).parents[1] / "release" / "4b80b18"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([RELEASE / "describe.json"], "a result of 'describe' has no layers to explore"),
        ([RELEASE / "list.json"], "a result of 'list' has no layers"),
        ([RELEASE / "inspect.json"], "a result of 'inspect' has no layers"),
        ([RELEASE / "interface.json"], "not a result that initx wrote"),
        ([RELEASE / "missing.json"], "No such file"),
        ([__file__], "is not JSON"),
        ([RELEASE / "default.json", "--depth", "3"], "give the file or --depth"),
        ([RELEASE / "default.json", "--init", "he"], "give the file or --init"),
        ([RELEASE / "check_sound.json", "--light", "--ascii"], "needs a terminal"),
    ],
)
def test_what_cannot_be_explored_gets_one_line(cli, arguments, message):
    finished = cli("explore", *arguments)
    assert (finished.status, finished.out, finished.err.count("\n")) == (2, "", 1)
    assert message in finished.err


@pytest.mark.parametrize("damage", [{"layer": 9}, {"of": 3}, {"experiment": []}])
def test_a_damaged_histogram_gets_one_line(cli, tmp_path, damage):
    document = json.loads((RELEASE / "histogram.json").read_text()) | damage
    (tmp_path / "damaged.json").write_text(json.dumps(document))
    finished = cli("explore", tmp_path / "damaged.json")
    assert (finished.status, finished.err) == (2, "initx: this result of 'histogram' is damaged\n")
