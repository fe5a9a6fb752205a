"""ASCII stand-ins for every other character that initx draws."""

_BOXES = {"─━┄╌": "-", "│┃┆╎▏▕": "|", "╭╮╰╯┌┐└┘┏┓┗┛├┤┬┴┼": "+"}
_MARKS = {"▁": "_", "▂▃": ".", "▄▅": ":", "▆▇█▀▉▊▋▌▍▎▐": "#", "░▒": ":", "●•◆": "*", "○◦": "o"}
_ARROWS = {"▸▶→›": ">", "←‹◀": "<", "↑▲": "^", "↓▼": "v"}
_SIGNS = {"×✕": "x", "·": ".", "−–—": "-", "′‘’": "'", "“”": '"', "≈": "~", "²": "2"}  # noqa: RUF001

_WORDS = {
    "√": "sqrt",
    "±": "+-",
    "σ": "sd",
    "Φ": "Phi",
    "→": "->",
    "·": "*",
    "…": "...",
    "²": "^2",
    "≤": "<=",
    "≥": ">=",
}

ONE_CELL = str.maketrans(
    {c: plain for group in (_BOXES, _MARKS, _ARROWS, _SIGNS) for cs, plain in group.items() for c in cs}
    | {"…": "~", "√": "V", "±": "+", "σ": "s", "Φ": "P", "≤": "<", "≥": ">"}
)
"""Keeps every character's width, for what is already laid out."""

_SPELT = ONE_CELL | str.maketrans(_WORDS)


def spelt(text: str) -> str:
    """Text that is still to be laid out, with its symbols written as words."""
    return text.replace(" · ", " | ").translate(_SPELT)
