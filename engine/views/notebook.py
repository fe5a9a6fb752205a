"""The parts of a result's `_repr_html_`. Each takes plain text, and escapes it."""

import base64
import html
from collections.abc import Iterable, Sequence

from ..errors import InputError, printable
from .picture import Picture

_LEFT = 'style="text-align: left"'


def _escaped(text: object) -> str:
    # A notebook typesets what stands between two dollar signs, unless tags keep them apart.
    return html.escape(printable(str(text))).replace("$", "<span>$</span>")


def page(*parts: str) -> str:
    return f'<div class="initx tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def paragraphs(texts: Iterable[str]) -> str:
    return "".join(f"<p>{_escaped(text)}</p>" for text in texts)


def code(lines: Sequence[str]) -> str:
    return "<pre>" + "\n".join(map(_escaped, lines)) + "</pre>" if lines else ""


def table(rows: Sequence[Sequence[object]]) -> str:
    """The first row is the heading."""

    def row(cells: Sequence[object], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag} {_LEFT}>{_escaped(cell)}</{tag}>' for cell in cells)}</tr>"

    body = "".join(row(cells, "td") for cells in rows[1:])
    return f"<table><thead>{row(rows[0], 'th')}</thead><tbody>{body}</tbody></table>"


def image(picture: Picture) -> str:
    """The chart, or why there is none. It is a PNG, which every viewer of notebooks shows."""
    try:
        png = picture.encoded(".png")
    except InputError as reason:
        return paragraphs([f"No chart: {reason}."])
    width = int.from_bytes(png[16:20]) // 2  # it has two dots to a pixel
    titles = html.escape(printable("; ".join(panel.title for panel in picture.panels)))
    source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return f'<img src="{source}" alt="{titles}" width="{width}" style="max-width: 100%">'
