"""A result's page as HTML, for a notebook. Every text is escaped."""

import base64
import html
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..errors import InputError, printable
from . import audits, diff, layers, runs, scale
from .page import Block, Code, Facts, Heading, Mark, Page, Table, Text
from .picture import Picture

_PAGES: dict[str, Callable[[Any], Page]] = {
    "propagate": runs.of_report,
    "train": runs.of_race,
    "tune": runs.of_tuning,
    "histogram": runs.of_histograms,
    "check": audits.of_check,
    "run": audits.of_check,
    "inspect": audits.of_inspection,
    "diff": diff.of_diff,
    "scale": scale.of_widths,
    "describe": layers.of_description,
    "defaults": layers.of_defaults,
}

_LEFT = 'style="text-align: left"'


def html_of(result: Any) -> str:
    parts = (_html(block, result) for block in _PAGES[result.command](result))
    return f'<div class="initx tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _html(block: Block, result: Any) -> str:
    match block:
        case Heading(text, notes):
            return _paragraphs([text, *notes])
        case Text(text, lead):
            return _paragraphs([lead.lstrip() + text])
        case Facts(rows):
            return f"<table>{''.join(_row(row, 'td') for row in rows)}</table>"
        case Table([heading, *rows], titles=titles):
            body = "".join(
                (_row([titles[number]], "th") if number in titles else "") + _row(row, "td")
                for number, row in enumerate(rows, 1)
            )
            return f"<table><thead>{_row(heading, 'th')}</thead><tbody>{body}</tbody></table>"
        case Code(text):
            return "<pre>" + "\n".join(map(_escaped, text.splitlines())) + "</pre>"
    return _image(result.picture()) if block is Mark.CHART else ""


def _escaped(text: object) -> str:
    # A notebook typesets what stands between two dollar signs, unless tags keep them apart.
    return html.escape(printable(str(text))).replace("$", "<span>$</span>")


def _paragraphs(texts: Iterable[str]) -> str:
    return "".join(f"<p>{_escaped(text)}</p>" for text in texts)


def _row(cells: Sequence[object], tag: str) -> str:
    return f"<tr>{''.join(f'<{tag} {_LEFT}>{_escaped(cell)}</{tag}>' for cell in cells)}</tr>"


def _image(picture: Picture) -> str:
    """The chart, or why there is none. It is a PNG, which every viewer of notebooks shows."""
    try:
        png = picture.encoded(".png")
    except InputError as reason:
        return _paragraphs([f"No chart: {reason}."])
    width = int.from_bytes(png[16:20]) // 2  # it has two dots to a pixel
    titles = html.escape(printable("; ".join(panel.title for panel in picture.panels)))
    source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return f'<img src="{source}" alt="{titles}" width="{width}" style="max-width: 100%">'
