"""ASCII stand-ins for every other character that initx draws."""

_BOXES = {"─┄╌": "-", "━": "=", "│┃┆╎▏▕": "|", "╭╮╰╯┌┐└┘┏┓┗┛├┤┬┴┼": "+"}
_MARKS = {"▁": "_", "▂▃": ".", "▄▅": ":", "▆▇█▀▉▊▋▌▍▎▐": "#", "░▒": ":", "●•◆": "*", "○◦": "o"}
_ARROWS = {"▸▶→": ">", "←◀": "<", "↑▲": "^", "↓▼": "v"}
_SIGNS = {"×✕": "x", "·": "*", "−–—": "-", "′‘’": "'", "“”": '"', "≈": "~", "²": "2"}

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
    return text.replace(" · ", " | ").translate(_ONE_CELL).encode("ascii", "replace").decode()


def spelt(text: str) -> str:
    """Text that is still to be laid out, with its symbols written as words."""
    return text.replace(" · ", " | ").translate(_SPELT)
