"""`check` in shards: the network's checks by destination, and the rules' by table."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from ppl_compiler.checks import network, policies, run
from ppl_compiler.cluster.marks import marked_sources
from ppl_compiler.cluster.merge import has_too_many_cycles, merged
from ppl_compiler.cluster.shard import Loader, narrowed, outline
from ppl_compiler.cluster.workers import Driver
from ppl_compiler.model.document import Document
from ppl_compiler.model.findings import Finding, Result
from ppl_compiler.model.report import FileReport
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.source import Source
from ppl_compiler.model.tables import RuleSet
from ppl_solvers.ranges import Ranges

_OF_ALL_TRAFFIC = "dropped-downstream", "blocked-upstream", "dropped-twice", "unreachable-rule"


class Checked(NamedTuple):
    report: FileReport
    marked: list[Source]


class _Part(NamedTuple):
    frame: Checked
    """Without any results."""
    outline: int
    by_table: list[Result]
    by_traffic: list[Result]


def check(driver: Driver, shards: Sequence[Ranges], settings: Settings) -> Checked:
    if len(shards) > 1 and not settings.wants(*_OF_ALL_TRAFFIC):
        parts = driver.run([partial(_part, traffic, index, len(shards)) for index, traffic in enumerate(shards)])
        if all(parts) and len({part.outline for part in parts}) == 1:
            found = [(traffic, part.by_traffic) for traffic, part in zip(shards, parts, strict=True)]
            if not has_too_many_cycles(found):
                results = [result for part in parts for result in part.by_table]
                results += merged(found, lambda traffic: driver.run([partial(_again, traffic)])[0])
                frame, marked = parts[0].frame
                report = run.collect(frame.path, results, settings)
                own = {name: getattr(report, name) for name in ("findings", "unchecked", "limits", "diagnosis")}
                return Checked(frame._replace(**own), marked)
    whole: Checked = driver.run([_whole])[0]
    return whole


def _whole(loader: Loader, settings: Settings) -> Checked:
    model = loader.whole()
    report = run.run_checks(model, settings)
    return Checked(report._replace(findings=tuple(map(Finding.portable, report.findings))), marked_sources(model))


def _part(traffic: Ranges, index: int, count: int, loader: Loader, settings: Settings) -> _Part | None:
    document = loader.shard(traffic)
    if not _is_per_packet(document):
        return None
    frame = Checked(run.describing(document, FileReport(document.source.path)), marked_sources(document))
    by_table = _listed(policies.check(document, settings)) if index == 0 and settings.wants(*run.POLICY_CODES) else []
    by_traffic, shape = _network_results(document, traffic, settings), outline(document)
    texts = list(dict.fromkeys(map(_text, document.rule_sets)))
    mine = set(texts[index::count])
    flows = {_text(rules) for rules in document.rule_sets if rules.kind == "flows"} & mine
    if flows and settings.wants(*run.RULE_CODES):
        del document
        document = loader.some(lambda source: None if (source.path, source.first_line) in flows else ())
    by_table += _listed(run.rule_results([rules for rules in document.rule_sets if _text(rules) in mine], settings))
    return _Part(frame, shape, by_table, by_traffic)


def _is_per_packet(document: Document) -> bool:
    """A reply goes to any shard, one packet of any shard makes a policy reachable, and failures are shared by all."""
    return bool(document.forwarding) and not any(p.replies or p.reachable or p.survive for p in document.policies)


def _again(traffic: Ranges, loader: Loader, settings: Settings) -> list[Result]:
    return _network_results(loader.shard(traffic), traffic, settings)


def _network_results(document: Document, traffic: Ranges, settings: Settings) -> list[Result]:
    if not settings.wants(*run.NETWORK_CODES):
        return []
    return _listed(network.check_network(narrowed(document, traffic), settings))


def _text(rules: RuleSet) -> tuple[str, int]:
    return rules.source.path, rules.source.first_line


def _listed(results: Iterable[Result]) -> list[Result]:
    return [r.portable() if isinstance(r, Finding) else r for r in run.until_undecided(results)]
