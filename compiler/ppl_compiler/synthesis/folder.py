"""The files of a result: the tables, a `network.ppl` that binds them, and copies of what else it names."""

import os
import re
from collections.abc import Iterator

from ppl_compiler.model.document import Document
from ppl_compiler.model.source import Source
from ppl_compiler.model.topology import Place, Topology
from ppl_compiler.model.values import ADDRESS_BITS, show_address
from ppl_compiler.model.vocabulary import quoted
from ppl_compiler.readers.ppl.names import Names
from ppl_compiler.readers.ppl.syntax import Parser, Tree
from ppl_compiler.synthesis.result import Design, Target

MAIN = "network.ppl"
_RESTATED = frozenset({"node", "middlebox", "host", "link", "ports", "topology", "checkpoint"})
_LONGEST_NAME = 100


class Folder:
    def __init__(self, document: Document, design: Design, target: Target) -> None:
        assert isinstance(document.names, Names)
        self._names, self._included = document.names, set[Source]()
        self._copies: dict[Source, str] = {}
        self.files = {MAIN: ""}
        self.tables = [self._add(table.node, f".{table.suffix}", table.text) for table in design.tables]
        bindings = []
        for table, file in zip(design.tables, self.tables, strict=True):
            if target == "openflow":
                bindings.append(f'define flows {quoted(table.node)} from "{file}";')
            else:
                name = file
                while name.lower() in self._names.firewalls.declared:
                    name += "_"
                bindings.append(f'define firewall {quoted(name)} from "{file}" at {quoted(table.node)};')
        rest = re.sub(r"\n\s*\n\s*\n", "\n\n", self._inlined(document.translation or document.source)).strip()
        parts = "// Written by ppl-compile synth.", "\n".join(_topology(design.topology)), "\n".join(bindings), rest
        self.files[MAIN] = "\n\n".join(filter(None, parts)) + "\n"

    def _add(self, stem: str, suffix: str, text: str) -> str:
        """Under a name that is plain on every system, and new whatever its letter case."""
        stem = re.sub(r"[^\w.-]|^[.-]|\.(?=\.|$)", "_", stem[:_LONGEST_NAME], flags=re.ASCII)
        name, count = stem + suffix, 1
        while name.lower() in map(str.lower, self.files):
            count += 1
            name = f"{stem}_{count}{suffix}"
        self.files[name] = text
        return name

    def _inlined(self, source: Source) -> str:
        """The text with its includes in place, and without the topology."""
        edits: list[tuple[int, int, str]] = []
        for statement in Parser(source).statements():
            start, end = statement.first.start, statement.last.end
            if statement.kind in _RESTATED:
                edits.append((start, end, ""))
            elif statement.kind == "include":
                included = self._names.file(statement.parts[0])
                fresh = included not in self._included
                self._included.add(included)
                edits.append((start, end, self._inlined(included) + "\n" if fresh else ""))
            elif statement.kind in ("flows", "routes", "firewall") and isinstance(statement.parts[1], Tree):
                words = statement.parts[1].children
                edits += ((word.start, word.end, f'"{self._copy(self._names.file(word))}"') for word in words)
        parts, position = list[str](), 0
        for start, end, text in edits:
            parts += source.text[position:start], text
            position = end
        return "".join(parts) + source.text[position:]

    def _copy(self, source: Source) -> str:
        if source not in self._copies:
            self._copies[source] = self._add(os.path.basename(source.path), "", source.text)
        return self._copies[source]


def _topology(topology: Topology) -> Iterator[str]:
    for node in topology.nodes.values():
        prefixes = [
            show_address(value, bits) + (f"/{mask.bit_count()}" if mask.bit_count() < bits else "")
            for version, value, mask in node.addresses
            for bits in [ADDRESS_BITS[version]]
        ]
        addresses = " {" + ", ".join(prefixes) + "}" if len(prefixes) > 1 else "".join(f" {one}" for one in prefixes)
        yield f"define {node.kind} {quoted(node.name)}{addresses};"
        if node.ports:
            yield f"define ports {quoted(node.name)} {{{', '.join(map(quoted, node.ports))}}};"
    for link in topology.links:
        words = ["define link", link.name and quoted(link.name), f"<{_place(link.a)}, {_place(link.b)}>"]
        figures = ("bandwidth", link.bandwidth), ("delay", link.delay), ("jitter", link.jitter)
        words += (f"{name} {_figure(name, amount)}" for name, amount in figures if amount is not None)
        yield " ".join(filter(None, [*words, "tunnel" * link.tunnel])) + ";"


def _place(place: Place) -> str:
    return ":".join(quoted(part) for part in place if part is not None)


def _figure(name: str, amount: int) -> str:
    units = ["bps", "kbps", "Mbps", "Gbps"] if name == "bandwidth" else ["ns", "us", "ms", "s"]
    while len(units) > 1 and amount and amount % 1000 == 0:
        amount, units = amount // 1000, units[1:]
    return f"{amount} {units[0]}"
