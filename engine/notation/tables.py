"""Text with a row for each example, as numpy, pandas and spreadsheets save it."""

import array
import csv
import io
import math
import re
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from ..arrays import Array
from ..errors import InputError, quoted
from ..numbers import counted

MISSING = {"", "nan", "<na>", "n/a", "#n/a", "na", "null"}

_LABEL_HEADINGS = {"label", "labels", "target", "class"}
_INDEX_HEADINGS = {"unnamed: 0", "id", "index"}
_TRUTHS = {"true": "1", "false": "0"}
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's error, like #DIV/0!
_SAMPLE = 20  # lines, which is more than any title takes

Row = tuple[int, list[str]]
"""A line's number, from 1, and its cells."""


def numbers_in(content: bytes, name: str) -> tuple[Array, list[str]]:
    """The numbers below any title and heading, and the headings of the columns left out.

    Those are an index and the labels.
    """
    heading, rows = _below_heading(_rows(content, name, numeric=True), name)
    left_out = sorted(_index_columns(heading) + _label_columns(heading))
    values, commas, width, count = array.array("d"), _DecimalCommas(name), len(heading), 0
    for line, cells in rows:
        width, count = width or len(cells), count + 1
        if len(cells) != width:
            has = counted(len(cells), "cell")
            raise InputError(f"{name} has {has} in line {line}, not {width} as above")
        for column in reversed(left_out):
            del cells[column]
        try:
            numbers = list(map(float, cells))
        except ValueError:
            numbers = [commas.read(cell, line) for cell in cells]
        commas.points = commas.points or "." in "".join(cells)
        values.extend(numbers)
    commas.check()
    table = np.frombuffer(values).reshape(count, width - len(left_out) if count else 0)
    whole = all((np.abs(block) < 2**53).all() and not (block % 1).any() for block in _blocks(table))
    return table.astype(np.int64) if whole else table, [heading[c] for c in left_out if heading[c]]


def labels_in(content: bytes, name: str) -> tuple[Array, bool]:
    """The labels, as text or as one-hot rows, and whether the first may be a heading."""
    rows = list(_rows(content, name, numeric=False))
    rows = rows[_title_length([cells for _, cells in rows[:_SAMPLE]]) :]
    heading = rows[0][1] if rows else []
    indexed = len(heading) == 2 and _index_columns(heading) == [0]
    if len(heading) > 1 and (columns := _label_columns(heading) or [1] * indexed):
        return np.array(["".join(row[columns[0] :][:1]) for _, row in rows[1:]], object), False
    if len(heading) > 1 and all(_number(cell) in (0, 1) for _, row in rows[1:] for cell in row):
        return numbers_in(content, name)[0], False
    for line, cells in rows:
        if len(cells) > 1:
            raise InputError(
                f"{name} has {len(cells)} columns in line {line}; give one label a line, or head "
                "its column with `label`"
            )
    return np.array([cells[0] for _, cells in rows], object), True


def _rows(content: bytes, name: str, numeric: bool) -> Iterator[Row]:
    """Those that are not empty, without empty cells at their ends."""
    try:
        lines = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig")
        start = list(islice(lines, _SAMPLE))
        delimiter = _delimiter(start, numeric)
        text = (line.strip() if delimiter == " " else line for line in chain(start, lines))
        reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
        for cells in reader:
            while cells and not cells[-1].strip():
                cells.pop()
            if cells:
                yield reader.line_num, cells
    except (UnicodeError, csv.Error):
        raise InputError(
            f"{name} is neither UTF-8 text nor numpy's .npy or .npz (pickles are never loaded)"
        ) from None


def _delimiter(start: list[str], numeric: bool) -> str:
    """That of the last row, since a title or a footer has marks of its own."""
    lines = [line.strip() for line in start if line.strip() and not _COMMENT.match(line)]
    if numeric:
        lines = [line for line in lines if _has_number(re.split(r'[\s;|,"]', line))]
    last = re.sub(r'"[^"]*"', "x", "".join(lines[-1:]))
    return next((mark for mark in "\t;|," if mark in last), " " if numeric else ",")


def _below_heading(rows: Iterator[Row], name: str) -> tuple[list[str], Iterator[Row]]:
    """The columns' headings, if there are any, and the rows of numbers."""
    rows = (row for row in rows if not _COMMENT.match(row[1][0]))
    start = list(islice(rows, _SAMPLE))
    width = next((len(cells) for _, cells in reversed(start) if _has_number(cells)), 0)
    heading: list[str] = []
    for index, (line, cells) in enumerate(start):
        titles = [cell.strip() for cell in cells]
        numbers = [title for title in titles if _number(title) is not None]
        # pandas heads columns that have no names with 0, 1, 2 and so on.
        is_index = not heading and numbers == list(map(str, range(len(numbers))))
        if is_index and numbers == titles:
            is_index = any(
                re.search("[.,e]", cell) for _, later in start[index + 1 :] for cell in later
            ) and (width > 1)
            if not is_index and width > 2:
                raise InputError(
                    f"{name} has 0, 1, 2… in line {line}, which may be an example or the columns' "
                    "numbers; give the columns names"
                )
        missing = any(title.lower() in MISSING for title in titles[1:])
        if numbers and (missing or not is_index):
            return heading, chain(start[index:], rows)
        heading = titles if len(titles) == width else heading
    if start:
        raise InputError(f"{name} has no row of numbers by line {start[-1][0]}")
    return [], rows


def _title_length(start: list[list[str]]) -> int:
    """How many rows stand above the heading of the labels. A class may be called `target` too."""
    if any(len(cells) > 1 for cells in start[-1:]):
        places = [i for i, cells in enumerate(start) if len(cells) > 1 and _label_columns(cells)]
        return min(places, default=0)
    firsts = [cells[0].strip().lower() for cells in start]
    return firsts.index("label") if firsts.count("label") == 1 else 0


def _label_columns(heading: list[str]) -> list[int]:
    return [c for c, title in enumerate(heading) if title.strip().lower() in _LABEL_HEADINGS]


def _index_columns(heading: list[str]) -> list[int]:
    """pandas leaves the heading of its index, in front, empty."""
    titles = enumerate(title.strip().lower() for title in heading if len(heading) > 1)
    return [c for c, title in titles if title in _INDEX_HEADINGS or (c, title) == (0, "")]


def _number(cell: str) -> float | None:
    text = cell.strip().lower().replace("−", "-").replace(",", ".")
    try:
        return float(_TRUTHS.get(text, text))
    except ValueError:
        return None


def _has_number(cells: list[str]) -> bool:
    return any(_number(cell) is not None for cell in cells)


def _blocks(table: Array) -> list[Array]:
    return np.array_split(table, math.ceil(table.size / 1e6) or 1)


class _DecimalCommas:
    """Reads 0,5 as a half, unless the file's commas may as well set off thousands."""

    def __init__(self, name: str) -> None:
        self._name, self._first, self._evident = name, "", False
        self.points = False
        """Whether any number has a point."""

    def read(self, cell: str, line: int) -> float:
        number, text = _number(cell), cell.strip()
        if number is None:
            what = quoted(text) if text else "an empty cell"
            word = text[:1].isalpha() and text.lower() not in MISSING
            advice = "; head a column of classes with `label`, and remove other text" * word
            raise InputError(
                f"{self._name} has {what} in line {line}, where it needs a number{advice}"
            )
        if "," in text:
            self._first = self._first or f"{quoted(text)} in line {line}"
            self._evident = self._evident or not re.fullmatch(r"\D?[1-9]\d{0,2},\d{3}", text)
        return number

    def check(self) -> None:
        if self._first and (self.points or not self._evident):
            raise InputError(
                f"{self._name} has {self._first}, whose comma may mark decimals or thousands; "
                "save numbers with a decimal point and no other mark"
            )
