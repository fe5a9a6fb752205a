"""ASCII stand-ins for every other character that initx draws."""

import re
import unicodedata

_BOXES = {"─┄╌": "-", "━": "=", "│┃┆╎▏▕": "|", "╭╮╰╯┌┐└┘┏┓┗┛├┤┬┴┼": "+"}
_MARKS = {"▁": "_", "▂▃": ".", "▄▅": ":", "▆▇█▀▉▊▋▌▍▎▐": "#", "░▒": ":", "●•◆": "*", "○◦": "o"}
_ARROWS = {"▸▶→": ">", "←◀": "<", "↑▲": "^", "↓▼▾": "v"}
_SIGNS = {
    "×✕": "x",
    "·": "*",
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


def columns_of(character: str) -> int:
    """How wide a terminal draws it."""
    if unicodedata.category(character) in ("Mn", "Me"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def spelt(text: str) -> str:
    """Text that is still to be laid out, with its symbols written as words."""
    return re.sub(r"√(\w+(?:\.\d+)?)", r"√(\1)", text).replace(" · ", " | ").translate(_SPELT)
