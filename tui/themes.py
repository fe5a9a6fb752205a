"""The palette as Textual's themes and Rich's styles, and what a plainer terminal gets of them."""

from functools import lru_cache

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.color import Color
from textual.filter import LineFilter
from textual.theme import Theme

from . import plain
from .charts.cells import Line
from .charts.palette import SIXTEEN, THEMES

_TINT = 0.3  # of a series' colour, in the background of its band
_MUTED = ("dim", "frame", "note", "cursor")


def textual_theme(name: str) -> Theme:
    """A cursor or a selection is in reverse video, which shows on any terminal."""
    colours = THEMES[name]
    ink, paper, raised, accent = (colours[key] for key in ("", "background", "raised", "accent"))
    variables = {
        "dim": colours["dim"],
        "frame": colours["frame"],
        "border": accent,
        "block-cursor-foreground": accent,
        "block-cursor-background": paper,
        "block-cursor-text-style": "reverse",
        "block-hover-background": raised,
        "input-cursor-foreground": ink,
        "input-cursor-background": paper,
        "input-cursor-text-style": "reverse",
        "footer-background": paper,
        "footer-key-foreground": accent,
        "footer-description-foreground": colours["dim"],
        "scrollbar": colours["frame"],
        "scrollbar-hover": colours["dim"],
        "scrollbar-active": accent,
        **{f"scrollbar-background{state}": paper for state in ("", "-hover", "-active")},
    }
    return Theme(
        name,
        primary=accent,
        accent=accent,
        warning=colours["warning"],
        error=colours["error"],
        success=colours["good"],
        foreground=ink,
        background=paper,
        surface=raised,
        panel=raised,
        dark=name == "dark",
        variables=variables,
    )


@lru_cache(maxsize=512)
def style_of(names: str, theme: str) -> Style:
    """A style of `charts/cells.py`. A word such as `@kernel` tells a click what it has hit."""
    words, colours = names.split(), THEMES[theme]
    name = next((word for word in words if word in colours), "")
    tint = next((_tint(word[3:], theme) for word in words if word.startswith("on-")), None)
    target = next((word[1:] for word in words if word.startswith("@")), None)
    return Style(
        color=tint if "faint" in words else colours[name],
        bgcolor=tint,
        bold="bold" in words or None,
        reverse="reverse" in words or None,
        meta={"target": target} if target else None,
    )


def text_of(line: Line, theme: str) -> Text:
    """Never read as markup."""
    return Text.assemble(*((text, style_of(names, theme)) for text, names in line))


def _tint(name: str, theme: str) -> str:
    paper, colour = (Color.parse(THEMES[theme][key]) for key in ("background", name))
    return paper.blend(colour, _TINT).hex.lower()


class AsciiOnly(LineFilter):
    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [Segment(plain.drawn(text), style) for text, style, _ in segments]


class FewColours(LineFilter):
    """Sixteen colours, or none. The nearest of the sixteen would give two series the same one."""

    def __init__(self, theme: str, none: bool) -> None:
        super().__init__()
        self._theme, self._none = theme, none

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        reduce = _colourless if self._none else _in_sixteen
        return [Segment(text, style and reduce(style, self._theme)) for text, style, _ in segments]


@lru_cache(maxsize=1024)
def _colourless(style: Style, theme: str) -> Style:
    return style + Style(
        color="default", bgcolor="default", dim=_name(style, theme) in _MUTED or None
    )


@lru_cache(maxsize=1024)
def _in_sixteen(style: Style, theme: str) -> Style:
    name, colours = _name(style, theme), SIXTEEN[theme]
    return style + Style(
        color=None if name is None else colours[name], bgcolor=colours["background"]
    )


def _name(style: Style, theme: str) -> str | None:
    """The palette's name for a style's colour, or for the one that it is a tint of."""
    colour = style.color and style.color.triplet and style.color.triplet.hex
    names = (name for name, own in THEMES[theme].items() if colour in (own, _tint(name, theme)))
    return next(names, None)
