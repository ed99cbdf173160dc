"""Colour, and keeping users' text harmless."""

import re
from typing import NamedTuple

_CODES = {"error": "1;31", "warning": "1;33", "note": "1;36", "strong": "1", "frame": "34", "changed": "1;35"}
_UNPRINTABLE = "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"


def printable(text: str) -> str:
    """The text with each character that could steer a terminal, or reorder a line, replaced by one that cannot."""
    return text if text.isprintable() else re.sub(_UNPRINTABLE, "\ufffd", text.replace("\t", " "))


class Style(NamedTuple):
    colour: bool = False

    def __call__(self, kind: str, text: str) -> str:
        """Printable text in the colour of a severity, or of "strong", "frame" or "changed"."""
        return f"\x1b[{_CODES[kind]}m{printable(text)}\x1b[0m" if self.colour else printable(text)


PLAIN = Style()


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
