"""What the names in a style mean.

The series take Okabe and Ito's colours, which colour-blind readers can tell apart, darkened for
the light theme. Colour is never the only sign: a series also has a letter.
"""

DARK = {
    "background": "#10141c",
    "": "#d8dee9",
    "dim": "#8591a5",
    "frame": "#4c5870",
    "cursor": "#8591a5",
    "limit": "#a8808a",
    "accent": "#7dcfff",
    "preview": "#ffffff",
    "error": "#ff7a70",
    "warning": "#f0c674",
    "note": "#8591a5",
    "good": "#7fd6a4",
    "series0": "#56b4e9",
    "series1": "#e69f00",
    "series2": "#1fc998",
    "series3": "#e08abb",
    "series4": "#f0e442",
    "series5": "#f0602a",
}
LIGHT = {
    "background": "#fbfaf7",
    "": "#22272e",
    "dim": "#626b78",
    "frame": "#a0a7b2",
    "cursor": "#7a828e",
    "limit": "#9a606c",
    "accent": "#005f9e",
    "preview": "#000000",
    "error": "#c01c28",
    "warning": "#8a5a00",
    "note": "#626b78",
    "good": "#14753c",
    "series0": "#0072b2",
    "series1": "#b87400",
    "series2": "#00875f",
    "series3": "#b0508a",
    "series4": "#777000",
    "series5": "#c43d00",
}

ANSI = {
    "bold": 1,
    "dim": 2,
    "frame": 2,
    "limit": 2,
    "faint": 2,
    **{f"series{slot}": code for slot, code in enumerate((34, 33, 32, 35, 36, 31))},
}
"""For printed charts, on a background that is unknown: the terminal's own colours."""
