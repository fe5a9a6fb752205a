"""Text with a row for each example, as numpy, pandas, R and spreadsheets save it.

The heading is the last line above the rows that has a cell for each column. A `#` line counts only
if no other does. The features and the labels come from one pass over the rows.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from ..errors import InputError, listed, quoted
from ..numbers import counted
from .cells import MISSING, Numbers, number

_LABELS = {"label", "labels", "target", "class"}
_INDICES = {"unnamed: 0", "id", "index"}
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's error, like #DIV/0!
_QUOTED_ROW = re.compile(rb'"\r?\n"[^"\n]*"[^"]')
_SAMPLE = 100  # lines, which is more than any title takes

Row = tuple[int, list[str]]
"""A line's number, from 1, and its cells."""


class Table:
    def __init__(self, content: bytes, name: str, column: str = "", names: bool = False) -> None:
        """`column` is that of the labels. With `names`, the file may be a bare list of labels."""
        self.name, self._column, self.features = name, column, Numbers(name)
        self.labels: list[str] = []
        self.notes: list[str] = []
        rows = _rows(content, name, names)
        start = list(islice(rows, _SAMPLE))
        hashed = [not _is_plain(cells) for _, cells in start if _has_number(cells[1:])]
        self._hashed = 2 * sum(hashed) > len(hashed)
        self.bare = names and not column and all(_width(cells) < 2 for _, cells in start[-1:])
        """Whether it is such a list, in which nothing tells a heading from the first label."""
        first = _title_length(start) if self.bare else self._first_row(start, names)
        self.heading = [""] if self.bare else self._heading(start[:first], start[first:], content)
        keys = [title.lower() for title in self.heading]
        usual = [place for place, key in enumerate(keys) if key in _LABELS]
        self.candidates = [0] if self.bare else [self._named(keys)] if column else usual
        """The columns that may hold the labels."""
        self.unused = {*usual, *self.candidates, *_indices(keys)}
        self.used = [place for place in range(len(keys)) if place not in self.unused]
        if names and self.used == [1] and not self.candidates:
            self.candidates = [1]  # a pandas Series, beside its index
        passed = (x for x in start[:first] if len(x[1]) == len(keys))
        lost = [
            line for line, x in passed if not _width(x) or (_has_number(x) and not _is_plain(x))
        ]
        self._read(chain(start[first:], rows), lost)

    def title(self, place: int) -> str:
        return quoted(self.heading[place]) if self.heading[place] else f"column {place + 1}"

    def _first_row(self, start: list[Row], names: bool) -> int:
        """Rows begin at the first line with a number, or below one that names the labels."""
        above: list[str] = []
        fewest = 1 if self._column else 2  # a lone word may be a title
        for index, (line, cells) in enumerate(start):
            keys = [cell.strip().lower() for cell in cells[: _width(cells)]]
            if not (keys and (_is_plain(cells) or self._is_id(keys, above))):
                continue
            if len(keys) == len(above) >= fewest and self._names_labels(above):
                return index
            later = {cell.strip().lower() for _, row in start[index + 1 :] for cell in row}
            if self._counts_columns(keys, start[index + 1 :]):
                if all(map(str.isdecimal, keys)):
                    self.notes.append(f"{self.name} has its columns' numbers in line {line}")
            elif (_has_number(keys) or set(keys) <= MISSING) and not self._names_labels(
                set(keys) - later
            ):
                heads_series = names and len(keys) == 2 and _indices(keys) == [0]
                return index + 1 if heads_series else index
            above = keys
        if start and not (names and self._column):
            raise InputError(f"{self.name} has no row of numbers by line {start[-1][0]}")
        return 0

    def _names_labels(self, keys: Iterable[str]) -> bool:
        return any(key.lower() in (*_LABELS, self._column.lower() or None) for key in keys)

    def _is_id(self, cells: list[str], keys: list[str]) -> bool:
        """Whether a `#` line is a row: most rows start so, and their first cell is no feature."""
        spare = self._hashed and (0 in _indices(keys) or self._names_labels(keys[:1]))
        return spare and _width(cells) == _width(keys) and _has_number(cells[1:])

    def _counts_columns(self, keys: list[str], below: list[Row]) -> bool:
        """pandas heads columns that have no names with 0, 1, 2 and so on."""
        indices = set(_indices(keys))
        rest = [key for place, key in enumerate(keys) if place not in indices]
        if not rest or rest != list(map(str, range(len(rest)))):
            return False
        fractions = any(re.search("[.,e]", cell) for _, cells in below for cell in cells)
        if len(rest) == len(keys) > 2 and not fractions:
            raise InputError(
                f"{self.name} begins with 0, 1, 2…, which may be an example or the columns' "
                "numbers; give the columns names"
            )
        return len(rest) < len(keys) or (fractions and len(rest) > 1)

    def _heading(self, above: list[Row], below: list[Row], content: bytes) -> list[str]:
        """A title for each column, which is empty where there is none."""
        row = below[0][1] if below else []
        width = max((_width(x) for _, x in below if len(x) == len(row) and _is_plain(x)), default=0)
        width = width or _width(row)
        ranked = sorted(above, key=lambda x: (_is_plain(x[1]), self._names_labels(x[1]), x[0]))
        for _, cells in reversed(ranked):
            titles = [cell.strip() for cell in (cells[0].lstrip("#"), *cells[1:])]
            # savetxt writes its header as it is given, whatever the delimiter of the rows.
            marked = re.split(r"\s*[,;|\t]\s*", " ".join(titles).strip())
            if not (titles[0] or _is_plain(cells)):  # the # stood in a cell of its own
                del titles[0]
            for parts in [marked, titles] if self._names_labels(marked) else [titles]:
                filled = all(parts[:width]) or (_is_plain(cells) and 2 * _width(parts) > width)
                if filled and _width(parts) <= len(row) and len(parts) >= width:
                    return parts[:width]
            row_names = self._names_labels(titles) or _QUOTED_ROW.search(content[:100_000])
            if 1 < len(titles) == width - 1 and all(titles) and row_names and "." not in row[0]:
                return ["", *titles]  # R gives its row names no heading
        return [""] * width

    def _named(self, keys: list[str]) -> int:
        places = [place for place, key in enumerate(keys) if key == self._column.strip().lower()]
        if len(places) > 1:
            raise InputError(f"{self.name} has {len(places)} columns {quoted(self._column)}")
        if not (places or (keys and self._column in ("first", "last"))):
            choices = listed([*map(quoted, filter(None, self.heading[-8:])), "first", "last"])
            raise InputError(f"{self.name} has no column {quoted(self._column)}; try {choices}")
        return places[0] if places else 0 if self._column == "first" else len(keys) - 1

    def _read(self, rows: Iterable[Row], skipped: list[int]) -> None:
        width, keys = len(self.heading), [title.lower() for title in self.heading]
        for line, cells in rows:
            label = self.bare and not cells[0].startswith("# ")
            if not (label or _is_plain(cells) or self._is_id(cells, keys)) or not _width(cells):
                skipped.append(line)
            elif len(cells) < width or _width(cells) > width:
                has = counted(_width(cells), "cell")
                raise InputError(f"{self.name} has {has} in line {line}, not {width} as above")
            else:
                self.labels += [cells[place] for place in self.candidates[:1]]
                self.features.add([cells[place] for place in self.used], line)
        if skipped:
            lines = f"{counted(len(skipped), 'line')}, from line {skipped[0]} on"
            self.notes.append(f"{self.name} has only a comment or empty cells in {lines}")


def _rows(content: bytes, name: str, names: bool) -> Iterator[Row]:
    """The lines that are not blank."""
    try:
        lines = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig")
        start = list(islice(lines, _SAMPLE))
        delimiter = _delimiter(start, names)
        text = (line.strip() if delimiter == " " else line for line in chain(start, lines))
        reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
        yield from ((reader.line_num, x) for x in reader if len(x) > 1 or "".join(x).strip())
    except (UnicodeError, csv.Error):
        raise InputError(
            f"{name} is neither UTF-8 text nor numpy's .npy or .npz (pickles are never loaded)"
        ) from None


def _delimiter(start: list[str], names: bool) -> str:
    """That of the last row, since a title or a footer has marks of its own."""
    lines = [line.strip() for line in start if line.strip() and not _COMMENT.match(line)]
    lines = [line for line in lines if names or _has_number(re.split(r'[\s;|,"]', line))] or lines
    last = re.sub(r'"[^"]*"', "x", "".join(lines[-1:]))
    spaced = not names or sum(number(word) is not None for word in last.split()) > 1
    return next((mark for mark in "\t;|," if mark in last), " " if spaced else ",")


def _title_length(start: list[Row]) -> int:
    """The lines above `label` in a list of labels, where a class may be called `target`."""
    firsts = [cells[0].strip().lower().removeprefix("# ") for _, cells in start]
    return firsts.index("label") if firsts.count("label") == 1 else 0


def _indices(keys: list[str]) -> list[int]:
    """pandas and R leave the heading of their index, in front, empty."""
    unnamed = [0] if keys[:1] == [""] and any(keys) else []
    return [place for place, key in enumerate(keys) if key in _INDICES and len(keys) > 1] + unnamed


def _width(cells: list[str]) -> int:
    """Without the empty cells at the end."""
    return next((size for size in range(len(cells), 0, -1) if cells[size - 1].strip()), 0)


def _is_plain(cells: list[str]) -> bool:
    return not _COMMENT.match(cells[0])


def _has_number(cells: list[str]) -> bool:
    return any(number(cell) is not None for cell in cells)
