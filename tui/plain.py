"""Text on a terminal: its width, and ASCII stand-ins for every other character that initx draws."""

import re
import unicodedata
from functools import lru_cache

from ..engine.errors import printable

_BOXES = {"─┄╌╸": "-", "━": "=", "│┃┆╎▏▕": "|", "╭╮╰╯┌┐└┘┏┓┗┛├┤┬┴┼": "+"}
_MARKS = {"▁": "_", "▂▃░": ".", "▄▅▒": ":", "▓": "+", "▆▇█▀▉▊▋▌▍▎▐": "#", "●•◆": "*", "○◦": "o"}
_ARROWS = {"▸▶→": ">", "←◀": "<", "↑▲": "^", "↓▼▾": "v"}
_SIGNS = {
    "×✕": "x",
    "·": "*",
    "÷": "/",
    "−–—": "-",
    "′‘’": "'",
    "“”": '"',
    "≈": "~",
    "\N{NO-BREAK SPACE}": " ",
    "²": "2",
}

_WORDS = {
    "√": "sqrt",
    "±": "+-",
    "σ": "sd",
    "Φ": "Phi",
    "→": "->",
    "←": "<-",
    "…": "...",
    "²": "^2",
    "≤": "<=",
    "≥": ">=",
}

_ONE_CELL = str.maketrans(
    {
        c: plain
        for group in (_BOXES, _MARKS, _ARROWS, _SIGNS)
        for cs, plain in group.items()
        for c in cs
    }
    | {"…": "~", "√": "V", "±": "+", "σ": "s", "Φ": "P", "≤": "<", "≥": ">"}
)
_SPELT = _ONE_CELL | str.maketrans(_WORDS)


def drawn(text: str) -> str:
    """Text that is already laid out, so every character keeps its width."""
    text = text.replace(" · ", " | ").translate(_ONE_CELL)
    return (
        text if text.isascii() else "".join(c if c.isascii() else "?" * columns_of(c) for c in text)
    )


@lru_cache(maxsize=4096)
def columns_of(text: str) -> int:
    """How wide a terminal draws it."""
    if text.isascii():
        return len(text)
    visible = (c for c in text if unicodedata.category(c) not in ("Mn", "Me"))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in visible)


def spelt(text: str) -> str:
    """Text that is still to be laid out, with its symbols written as words."""
    text = text.replace(" ↑ ", " Up ").replace(" ↓ ", " Down ")  # a v would be another key
    return re.sub(r"√(\w+(?:\.\d+)?)", r"√(\1)", text).replace(" · ", " | ").translate(_SPELT)


@lru_cache(maxsize=1024)
def shown(text: str, ascii: bool) -> str:
    """Any text made safe to show, and spelt out where the terminal lacks the symbols."""
    return spelt(printable(text)) if ascii else printable(text)
