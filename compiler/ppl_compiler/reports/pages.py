"""The page of each code: its meaning, an example and the fix."""

from pathlib import Path

FOLDER = Path(__file__).with_name("codes")


def page(code: str) -> str:
    path = FOLDER / f"{code}.md"
    return path.read_text(encoding="utf-8") if path.is_file() else f"# {code}\n"


def meaning(code: str) -> str:
    """The first sentence under the page's title."""
    paragraphs = page(code).partition("\n")[2].strip().split("\n\n")
    return " ".join(paragraphs[0].split()).partition(". ")[0].removesuffix(".") or code
