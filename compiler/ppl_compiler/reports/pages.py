"""The page of each code: its meaning, an example and the fix."""

from pathlib import Path

FOLDER = Path(__file__).with_name("codes")


def page(code: str) -> str:
    return (FOLDER / f"{code}.md").read_text(encoding="utf-8")


def meaning(code: str) -> str:
    """The first sentence under the page's title."""
    paragraphs = page(code).partition("\n")[2].strip().split("\n\n")
    return " ".join(paragraphs[0].split()).partition(". ")[0].removesuffix(".")
