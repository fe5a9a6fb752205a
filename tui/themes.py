"""The palette as Textual's themes and Rich's styles, and what a plainer terminal gets of them."""

from functools import lru_cache

from rich.color import Color as RichColor
from rich.segment import Segment
from rich.style import Style
from textual.color import Color
from textual.filter import LineFilter
from textual.theme import Theme

from . import plain
from .charts.palette import SIXTEEN, THEMES

_TINT = 0.3  # of a series' colour, in the background of its band
_MUTED = ("dim", "frame", "note", "cursor")


def textual_theme(name: str) -> Theme:
    colours = THEMES[name]
    ink, paper, raised, accent = (colours[key] for key in ("", "background", "raised", "accent"))
    variables = {
        "dim": colours["dim"],
        "frame": colours["frame"],
        "border": accent,
        **{f"block-cursor{state}-foreground": paper for state in ("", "-blurred")},
        **{f"block-cursor{state}-background": accent for state in ("", "-blurred")},
        "input-selection-foreground": paper,
        "input-selection-background": accent,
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
    ink, paper = (
        next((_tint(word[3:], theme) for word in words if word.startswith(lead)), None)
        for lead in ("in-", "on-")
    )
    target = next((word[1:] for word in words if word.startswith("@")), None)
    return Style(
        color=ink or colours[name],
        bgcolor=paper,
        bold="bold" in words or None,
        reverse="reverse" in words or None,
        meta={"target": target} if target else None,
    )


@lru_cache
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
        theme, none = self._theme, self._none
        return [
            Segment(text, style and _reduced(style, theme, none)) for text, style, _ in segments
        ]


@lru_cache(maxsize=1024)
def _reduced(style: Style, theme: str, none: bool) -> Style:
    """A cursor or a selection becomes reverse video, which shows on any terminal."""
    name, colours = _name(style.color, theme), SIXTEEN[theme]
    if _name(style.bgcolor, theme, tints=False) == "accent":
        name, style = "accent", style + Style(reverse=True)
    if none:
        return style + Style(color="default", bgcolor="default", dim=name in _MUTED or None)
    colour = None if name is None else colours[name]
    return style + Style(color=colour, bgcolor=colours["background"])


def _name(colour: RichColor | None, theme: str, tints: bool = True) -> str | None:
    """The palette's name for a colour, or for the one that it is a tint of."""
    names = {_tint(name, theme): name for name in THEMES[theme]} if tints else {}
    names |= {own: name for name, own in reversed(THEMES[theme].items())}
    return names.get(colour.triplet.hex) if colour and colour.triplet else None
