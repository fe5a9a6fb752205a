"""The one error that bad input raises, and how its messages show the user's text."""

from collections.abc import Iterable


class InputError(ValueError):
    """Input that initx cannot use. The message is one line that names the cause."""


class CancelledError(Exception):
    """Nobody waits for this work any more."""


def printable(text: str) -> str:
    """Spell out control characters, so that a terminal shows them and does not obey them."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def quoted(value: object, longest: int = 80) -> str:
    """Show the user's value inside a message."""
    text = str(value)
    return f"'{printable(text if len(text) <= longest else text[:longest] + '...')}'"


def listed(words: Iterable[str], conjunction: str = "or") -> str:
    """Join words as a sentence would: "a, b or c"."""
    *rest, last = words
    return f"{', '.join(rest)} {conjunction} {last}" if rest else last


def unknown(what: str, name: object, known: Iterable[str], otherwise: str = "") -> InputError:
    """The error for a name that is not among `known`, with its nearest matches."""
    from difflib import get_close_matches

    known = list(dict.fromkeys(known))
    near = get_close_matches(str(name).lower()[:80], known, n=3, cutoff=0.6)
    advice = f"did you mean {listed(near)}?" if near else otherwise or f"use {listed(known)}"
    return InputError(f"unknown {what} {quoted(name)}; {advice}")
