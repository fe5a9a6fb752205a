"""Remakes screenshots/ from the real program: python scripts/screenshots.py [NAME...]

It needs PyTorch. Each cell is placed by itself, and lines, blocks and braille dots are drawn as
shapes, so the pictures look the same whatever fonts the viewer has.
"""

import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from html import escape
from itertools import groupby
from pathlib import Path

import pyte
from terminal import Terminal

WIDTH, HEIGHT, MARGIN = 10, 20, 14
FONT = 'font-family="DejaVu Sans Mono,Menlo,Consolas,monospace" font-size="16"'

# The arms of each box-drawing character: left, right, up and down.
ARMS = {"─━╌": "lr", "│┃": "ud", "╭┏": "rd", "╮┓": "ld", "╰┗": "ru", "╯┛": "lu", "┤": "lud"}
ARMS |= {"├": "rud", "└": "ru", "╸": "l"}
QUADRANTS = " ▘▝▀▖▌▞▛▗▚▐▜▄▙▟█"
SHADES = {"░": "40", "▒": "80", "▓": "c0"}
"""Each one's opacity."""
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
    if character in QUADRANTS:
        lit = (n for n in range(4) if QUADRANTS.index(character) >> n & 1)
        return "".join(rectangle(x + n % 2 * 5, y + n // 2 * 10, 5, 10) for n in lit)
    if character in SHADES:
        return rectangle(x, y, WIDTH, HEIGHT)
    if arms := next((arms for group, arms in ARMS.items() if character in group), None):
        half = 1 if character in "╸━┃┏┓┗┛" else 0.5
        cx, cy, stroke = x + WIDTH / 2 - half, y + HEIGHT / 2 - half, 2 * half
        boxes = {
            "l": (x, cy, WIDTH / 2 + half, stroke),
            "r": (cx, cy, stroke if character == "╌" else WIDTH / 2 + half, stroke),
            "u": (cx, y, stroke, HEIGHT / 2 + half),
            "d": (cx, cy, stroke, HEIGHT / 2 + half),
        }
        return "".join(rectangle(*boxes[arm]) for arm in arms)
    return None


def elements(screen: pyte.Screen) -> Iterator[str]:
    backgrounds: dict[str, str] = defaultdict(str)
    shapes: dict[str, str] = defaultdict(str)
    texts = []
    for row in range(screen.lines):
        x, y = 0, row * HEIGHT
        cells = (screen.buffer[row][column] for column in range(screen.columns))
        for style, alike in groupby(cells, lambda cell: cell._replace(data="")):
            text = [cell.data or " " for cell in alike]  # the second half of a wide one is empty
            colours = f"#{style.fg}", f"#{style.bg}"
            ink, paper = colours[::-1] if style.reverse else colours
            backgrounds[paper] += rectangle(x, y, WIDTH * len(text), HEIGHT)
            glyphs = ""
            for character in text:
                if path := outline(character, x, y):
                    shapes[ink + SHADES.get(character, "")] += path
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


def picture(screen: pyte.Screen) -> str:
    size = screen.columns * WIDTH + 2 * MARGIN, screen.lines * HEIGHT + 2 * MARGIN
    box = f"{-MARGIN} {-MARGIN} {size[0]} {size[1]}"
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{box}" {FONT}>'
    return "\n".join([svg, *elements(screen), "</svg>\n"])


def shoot(name: str, arguments: str, size: tuple[int, int], keys: str, shown: str) -> None:
    """`shown` is some text that is on the screen once the work is done."""
    command = [sys.executable, "-m", "initx", *arguments.split()]
    terminal = Terminal(command, size, {"COLORTERM": "truecolor"})
    terminal.until("quit", seconds=300)
    terminal.send(keys)
    terminal.until(shown)
    terminal.settle(2)
    Path(f"screenshots/{name}.svg").write_text(picture(terminal.screen), encoding="utf-8")
    terminal.send("q")
    terminal.wait()


SHOTS = {
    "spiral": ("--init naive-small --init glorot_normal --init he", (130, 41), "kS", "It trains"),
    "explorer": ("explore", (150, 48), "kl", "= kept"),
    "microscope": (
        "--init normal:std=0.5 --activation tanh --depth 12",
        (120, 18),
        "6zLLL",
        "layer  4",
    ),
    "lesson": ("learn --lesson 5", (80, 24), "", "= kept"),
    "small": ("explore", (80, 24), "jjLLLdd", "layer 34"),
    "band": (
        "--init he --init glorot_uniform --depth 30 --trials 100 --light",
        (120, 36),
        "pfG",
        "of 100",
    ),
    "race": ("--example race", (120, 34), "R", "Chance is"),
    "check": ("check examples/deep_convnet.py:build --explore", (130, 40), "", "fixed"),
    "starts": ("check examples/deep_mlp.py:build --race --explore", (130, 36), "R", "clearly"),
    "run": (
        "run --steps 200 --explore scripts/training/never_zeroed.py --broken",
        (130, 44),
        ".....jjjjjj",
        "step 16",
    ),
}

if __name__ == "__main__":
    os.chdir(Path(__file__).parents[1])
    for name in sys.argv[1:] or SHOTS:
        shoot(name, *SHOTS[name])
