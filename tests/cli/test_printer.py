import sys
from unittest.mock import patch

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
