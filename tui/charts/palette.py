"""What the names in a style mean.

The series take Okabe and Ito's colours, which colour-blind readers can tell apart, darkened for
the light theme. Colour is never the only sign: a series also has a letter.
"""

# In the dark and the light theme, then the same on a terminal with 16 colours.
_COLOURS = {
    "background": ("#10141c", "#fbfaf7", "black", "bright_white"),
    "raised": ("#1f2735", "#e9e7e1", "black", "bright_white"),
    "": ("#d8dee9", "#22272e", "bright_white", "black"),
    "dim": ("#8591a5", "#626b78", "white", "bright_black"),
    "frame": ("#4c5870", "#a0a7b2", "bright_black", "bright_black"),
    "cursor": ("#8591a5", "#7a828e", "white", "bright_black"),
    "limit": ("#a8808a", "#9a606c", "white", "bright_black"),
    "accent": ("#7dcfff", "#005f9e", "bright_cyan", "blue"),
    "preview": ("#ffffff", "#000000", "bright_white", "black"),
    "error": ("#ff7a70", "#c01c28", "bright_red", "red"),
    "warning": ("#f0c674", "#8a5a00", "bright_yellow", "magenta"),
    "note": ("#8591a5", "#626b78", "white", "bright_black"),
    "good": ("#7fd6a4", "#14753c", "bright_green", "green"),
    "series0": ("#56b4e9", "#0072b2", "cyan", "blue"),
    "series1": ("#e69f00", "#b87400", "yellow", "red"),
    "series2": ("#1fc998", "#00875f", "green", "green"),
    "series3": ("#e08abb", "#b0508a", "bright_magenta", "magenta"),
    "series4": ("#f0e442", "#777000", "bright_blue", "cyan"),
    "series5": ("#f0602a", "#c43d00", "bright_red", "yellow"),
    "class0": ("#9aa2ff", "#4f46c8", "bright_blue", "blue"),
    "class1": ("#ffab70", "#c8570a", "yellow", "red"),
}
_DARK, _LIGHT, _DARK_16, _LIGHT_16 = (
    {name: colours[column] for name, colours in _COLOURS.items()} for column in range(4)
)
THEMES = {"dark": _DARK, "light": _LIGHT}
SIXTEEN = {"dark": _DARK_16, "light": _LIGHT_16}

ANSI = {
    "bold": 1,
    "dim": 2,
    "frame": 2,
    "limit": 2,
    "class0": 34,
    "class1": 33,
    **{f"series{slot}": code for slot, code in enumerate((34, 33, 32, 35, 36, 31))},
}
"""For printed charts, on a background that is unknown: the terminal's own colours."""
