import sys
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from initx.cli.printer import Printer


def table(rows, columns, terminal=True, **options):
    with (
        patch.dict("os.environ", COLUMNS=str(columns)),
        patch.object(sys.stdout, "isatty", lambda: terminal),
    ):
        return Printer("table", ascii=False).table(rows, **options)


def test_a_long_name_gets_a_line_of_its_own_on_a_terminal_but_not_in_a_pipe():
    name = "model.layers.0.post_attention_layernorm"
    rows = [["tensor", "shape", "std"], [name, "4096", "0.02"], ["初期化", "8", "1"]]
    assert table(rows, 40, right=[2]) == [
        "tensor                       shape   std",
        name,
        "                             4096   0.02",
        "初期化                       8         1",
    ]
    assert table(rows, 40, terminal=False)[1] == f"{name}  4096   0.02"


@settings(max_examples=30)
@given(st.data(), st.integers(2, 12), st.integers(40, 90), st.integers(1, 2))
def test_any_table_fits_the_terminal_and_loses_no_cell(data, count, columns, names):
    word = st.text("ab字", min_size=1, max_size=6)
    rows = data.draw(
        st.lists(st.lists(word, min_size=count + 1, max_size=count + 1), min_size=1, max_size=3)
    )
    lines = table(rows, columns, names=names)
    assert max(map(cell_len, lines)) <= columns
    parts = [part.split() for part in "\n".join(lines).split("\n\n")]
    repeated = (len(parts) - 1) * [cell for row in rows for cell in row[:names]]
    cells = [cell for row in rows for cell in row]
    assert sorted(cell for part in parts for cell in part) == sorted(cells + repeated)


@pytest.mark.parametrize("link", [False, True])
def test_a_figure_replaces_an_old_figure_but_never_a_file_that_was_read(cli, tmp_path, link):
    pytest.importorskip("matplotlib")
    figure, data = tmp_path / "figure.svg", tmp_path / ("data.csv" if link else "figure.svg")
    data.write_text(text := "1,2\n3,5\n-4,0\n")
    if link:
        figure.hardlink_to(data)
    refused = cli("propagate", "--depth", 2, "--input", data, "--figure", figure)
    assert (refused.status, refused.out, data.read_text()) == (2, "", text)
    assert "would replace a file that this command reads" in refused.err
    assert cli("propagate", "--depth", 2, "--figure", figure).status < 2
    assert "<svg" in figure.read_text()
