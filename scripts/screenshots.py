"""Remakes screenshots/ from the real app: python scripts/screenshots.py (needs PyTorch).

Each cell is placed by itself, and lines, blocks and braille dots are drawn as shapes, so the
pictures look the same whatever fonts the viewer has.
"""

import asyncio
import os
from collections import defaultdict
from collections.abc import Iterator
from html import escape
from pathlib import Path

from textual.strip import Strip

from initx.engine.experiments.examples import experiment_from
from initx.engine.experiments.experiment import Experiment
from initx.engine.probe.check import check_target
from initx.engine.results.report import Report
from initx.tui.app import Explorer
from initx.tui.canvas import Canvas
from initx.tui.session import Session

WIDTH, HEIGHT, MARGIN = 10, 20, 14
FONT = 'font-family="DejaVu Sans Mono,Menlo,Consolas,monospace" font-size="16"'

# The arms of each box-drawing character: left, right, up and down.
ARMS = {"─━╌": "lr", "│┃": "ud", "╭┏": "rd", "╮┓": "ld", "╰┗": "ru", "╯┛": "lu", "┤": "lud"}
DOTS = [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3)]


def rectangle(x: float, y: float, width: float, height: float) -> str:
    return f"M{x:g} {y:g}h{width:g}v{height:g}h{-width:g}z"


def outline(character: str, x: int, y: int) -> str | None:
    """The path of a character that is a shape."""
    if "\u2800" <= character <= "\u28ff":
        dots = (dot for bit, dot in enumerate(DOTS) if ord(character) >> bit & 1)
        return "".join(
            f"M{x + 5 * i + 0.7} {y + 5 * j + 2.5}a1.8 1.8 0 1 0 0-.01z" for i, j in dots
        )
    if "▁" <= character <= "█":
        height = HEIGHT * (ord(character) - ord("▁") + 1) / 8
        return rectangle(x, y + HEIGHT - height, WIDTH, height)
    if arms := next((arms for group, arms in ARMS.items() if character in group), None):
        half = 1 if character in "━┃┏┓┗┛" else 0.5
        cx, cy, stroke = x + WIDTH / 2 - half, y + HEIGHT / 2 - half, 2 * half
        boxes = {
            "l": (x, cy, WIDTH / 2 + half, stroke),
            "r": (cx, cy, stroke if character == "╌" else WIDTH / 2 + half, stroke),
            "u": (cx, y, stroke, HEIGHT / 2 + half),
            "d": (cx, cy, stroke, HEIGHT / 2 + half),
        }
        return "".join(rectangle(*boxes[arm]) for arm in arms)
    return None


def elements(rows: list[Strip]) -> Iterator[str]:
    backgrounds: dict[str, str] = defaultdict(str)
    shapes: dict[str, str] = defaultdict(str)
    texts = []
    for row, strip in enumerate(rows):
        x, y = 0, row * HEIGHT
        for text, style, _ in strip:
            assert style and style.color and style.bgcolor
            colours = [colour.get_truecolor().hex for colour in (style.color, style.bgcolor)]
            ink, paper = colours[::-1] if style.reverse else colours
            backgrounds[paper] += rectangle(x, y, WIDTH * len(text), HEIGHT)
            glyphs = ""
            for character in text:
                if path := outline(character, x, y):
                    shapes[ink] += path
                elif character != " " and ink != paper:
                    glyphs += f'<tspan x="{x}">{escape(character)}</tspan>'
                x += WIDTH
            if glyphs:
                weight = ' font-weight="bold"' * bool(style.bold)
                texts.append(f'<text y="{y + 15}" fill="{ink}"{weight}>{glyphs}</text>')
    page = max(backgrounds, key=lambda colour: len(backgrounds[colour]))
    del backgrounds[page]
    yield f'<rect x="{-MARGIN}" y="{-MARGIN}" width="100%" height="100%" rx="10" fill="{page}"/>'
    yield from (f'<path fill="{c}" d="{d}"/>' for c, d in [*backgrounds.items(), *shapes.items()])
    yield from texts


async def shoot(
    name: str, subject: Experiment | Report, size: tuple[int, int], keys: str, light: bool = False
) -> None:
    app = Explorer(Session(subject, light=light))
    async with app.run_test(size=size) as pilot:
        await pilot.press(*keys.split())
        while app.desk.animated:
            await pilot.pause(0.1)
        await pilot.pause(0.1)
        rows = [app.query_one(Canvas).render_line(y) for y in range(size[1])]
    box = f"{-MARGIN} {-MARGIN} {size[0] * WIDTH + 2 * MARGIN} {size[1] * HEIGHT + 2 * MARGIN}"
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{box}" {FONT}>'
    lines = [svg, *elements(rows), "</svg>\n"]
    Path(f"screenshots/{name}.svg").write_text("\n".join(lines), encoding="utf-8")


async def main() -> None:
    await shoot("explorer", experiment_from(), (150, 44), "colon 3 0 enter")
    await shoot("small", experiment_from(example="frameworks"), (80, 24), "j L L")
    await shoot(
        "band",
        experiment_from(["he", "glorot_uniform"], depth=30, trials=100),
        (120, 36),
        "p f G",
        light=True,
    )
    report = check_target("examples/deep_convnet.py:build", histograms=True)
    await shoot("check", report, (130, 40), "L L L")


if __name__ == "__main__":
    os.chdir(Path(__file__).parents[1])
    os.environ.pop("NO_COLOR", None)
    os.environ["COLORTERM"] = "truecolor"
    asyncio.run(main())
