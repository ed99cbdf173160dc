"""XML as elements that know their lines. Entities are refused."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from io import StringIO
from xml.sax import ContentHandler, InputSource, SAXParseException
from xml.sax.xmlreader import AttributesImpl

from defusedxml import DefusedXmlException
from defusedxml.expatreader import DefusedExpatParser

from ppl_compiler.model.source import BadInput, Problem, Source, Span


@dataclass
class Element:
    tag: str
    span: Span
    attributes: dict[str, str]
    children: list[Element] = field(default_factory=list)
    text: str = ""

    def find(self, *path: str) -> Iterator[Element]:
        for child in self.children:
            if child.tag == path[0]:
                yield from child.find(*path[1:]) if path[1:] else [child]

    def get(self, name: str, default: str | None = None) -> str:
        """An attribute, or the text of a child."""
        value = self.attributes.get(name) or next((child.text for child in self.find(name)), "")
        if not value.strip() and default is None:
            raise self.error(f"this <{self.tag}> has no {name}", "add it")
        return value.strip() or default or ""

    def error(self, message: str, hint: str = "") -> BadInput:
        return BadInput(Problem(self.span, message, hint))


class _Builder(ContentHandler):
    def __init__(self, source: Source, parser: DefusedExpatParser, skipped: int) -> None:
        super().__init__()
        self._source, self._parser, self._skipped = source, parser, skipped
        self.open = [Element("", Span(source, 1), {})]

    def here(self) -> Span:
        return Span(self._source, (self._parser.getLineNumber() or 1) + self._skipped)

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        self.open.append(Element(name.rpartition(":")[2], self.here(), dict(attrs.items())))
        self.open[-2].children.append(self.open[-1])

    def endElement(self, name: str) -> None:
        self.open.pop()

    def characters(self, content: str) -> None:
        if not self.open[-1].children:
            self.open[-1].text += content


def parse(source: Source) -> Element:
    parser, text, stream = DefusedExpatParser(), source.text.lstrip(), InputSource()
    builder = _Builder(source, parser, source.text.count("\n", 0, len(source.text) - len(text)))
    parser.setContentHandler(builder)
    stream.setCharacterStream(StringIO(text))
    try:
        parser.parse(stream)
    except SAXParseException as error:
        raise BadInput(Problem(builder.here(), f"this is not well-formed XML: {error.getMessage()}")) from None
    except DefusedXmlException:
        raise BadInput(Problem(builder.here(), "XML entities are not read", "remove the DOCTYPE")) from None
    return builder.open[0].children[0]
