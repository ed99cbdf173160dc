"""A worker's view of a network: the entries that its traffic can meet, and entrances for that traffic alone."""

from collections.abc import Callable, Iterator
from typing import NamedTuple
from weakref import WeakSet

from ppl_compiler import readers
from ppl_compiler.cluster.split import EVERYWHERE
from ppl_compiler.model import actions as a
from ppl_compiler.model.document import Document
from ppl_compiler.model.fields import DST_IP
from ppl_compiler.model.lone import network_of
from ppl_compiler.model.network import Network
from ppl_compiler.model.source import Source
from ppl_compiler.model.survey import Survey
from ppl_compiler.model.tables import RuleSet, reachable_tables
from ppl_compiler.readers.ppl import reader as ppl
from ppl_solvers.formula import all_of, within
from ppl_solvers.ranges import Range, Ranges, intersect, merge


class Input(NamedTuple):
    """Workers read the files themselves, so the tables never pass through the driver."""

    path: str
    format: str | None = None
    ipsets: tuple[str, ...] = ()


class Loader:
    def __init__(self, input: Input) -> None:
        self._input = input
        self.files: WeakSet[Source] = WeakSet()
        """The sources that are whole files."""

    def whole(self) -> Document | RuleSet:
        source, *ipsets = self._sources()
        return self._noted(readers.read(source, self._input.format, ipsets))

    def some(self, destinations: Callable[[Source], Ranges | None]) -> Document:
        source, *ipsets = self._sources()
        document = ppl.read(source, readers.Context("", ipsets, destinations=destinations))
        self._noted(document)
        return document

    def shard(self, traffic: Ranges) -> Document:
        """Readers keep an entry of each kind, so the first reading shows every rewrite and a second is enough."""
        document = self.some(lambda _: traffic)
        needed = merge([*traffic, *(written for rules in document.rule_sets for written in _rewritten_to(rules))])
        if intersect(needed, traffic) == needed:
            return document
        del document
        return self.some(lambda _: None if needed == EVERYWHERE else needed)

    def _sources(self) -> list[Source]:
        return [Source.read(path) for path in (self._input.path, *self._input.ipsets)]

    def _noted(self, model: Document | RuleSet) -> Document | RuleSet:
        self.files.update([model.source, *getattr(model, "sources", ())])
        return model


def narrowed(document: Document, traffic: Ranges) -> Network:
    network, sent = network_of(document), within(DST_IP, traffic)
    network.join(Survey(merges_flows=True))
    network.entrances = [entrance._replace(packets=all_of(entrance.packets, sent)) for entrance in network.entrances]
    return network


def outline(document: Document) -> int:
    """Equal among shards unless leaving entries out has lost one a port, as when a flow replaces an earlier one."""
    return sum(len(rules.ports) for rules in document.rule_sets)


def _rewritten_to(rules: RuleSet) -> Iterator[Range]:
    starts = [*rules.lists.values(), *rules.hooks.values(), *(attachment.program for attachment in rules.attachments)]
    programs = [*starts, *(program for table in reachable_tables(*starts) for program in table.programs())]
    for action in (action for program in programs for action in a.flatten(program)):
        match action:
            case a.Set(field, value, mask) if field == DST_IP:
                yield value & mask & DST_IP.top, (value | ~mask) & DST_IP.top
            case a.Pick(field, ranges) if field == DST_IP:
                yield from ranges
            case a.Copy(_, target) if target == DST_IP:
                yield from EVERYWHERE
