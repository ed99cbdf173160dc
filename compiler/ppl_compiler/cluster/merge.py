"""Makes of the shards' results what one process would have found.

A witness is the least of a fixed order, so the whole network's is one of the shards'. Where shards vie, the checks
run once more on just their witnesses' destinations, and the engine's own order settles it.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence

from ppl_compiler.checks.network.loops import MOST_CYCLES
from ppl_compiler.checks.network.origins import some
from ppl_compiler.cluster.split import IN_BLOCK
from ppl_compiler.model.fields import FAMILIES
from ppl_compiler.model.findings import Finding, Incomplete, Result, Unchecked
from ppl_compiler.model.values import parse_addresses, show_prefixes
from ppl_compiler.readers.routes.prefixes import quick_prefix
from ppl_solvers.budget import Undecided
from ppl_solvers.ranges import Ranges, merge

Shard = tuple[Ranges, Sequence[Result]]


def merged(shards: Sequence[Shard], rerun: Callable[[Ranges], Sequence[Result]]) -> Iterator[Result]:
    topics: dict[tuple[str, ...], list[tuple[Ranges, Finding]]] = {}
    for traffic, results in shards:
        for result in results:
            if isinstance(result, Finding) and result.topic:
                topics.setdefault(result.topic, []).append((traffic, result))
    rest = [(traffic, [result for result in results if _is_verdict(result)]) for traffic, results in shards]
    unanimous = [result for result in rest[0][1] if all(result in results for _, results in rest[1:])]
    verdicts = [(traffic, result) for traffic, results in rest for result in results if result not in unanimous]
    disputed = verdicts if len({traffic for traffic, _ in verdicts}) > 1 else []
    rivals = [*disputed, *(rival for findings in topics.values() if len(findings) > 1 for rival in findings)]
    try:
        settled = rerun(merge(part for rival in rivals for part in _evidence(*rival))) if rivals else []
    except Undecided as limit:
        settled = [Incomplete(str(limit))]

    yield from (r for results in (*(r for _, r in shards), settled) for r in results if isinstance(r, Incomplete))
    winners = {result.topic: result for result in settled if isinstance(result, Finding)}
    for topic, findings in topics.items():
        first = findings[0][1]
        yield _with_destinations(winners.get(topic, first), [f for _, f in findings]) if findings[1:] else first
    if not disputed:
        yield from next((results for traffic, results in rest if verdicts and traffic == verdicts[0][0]), unanimous)
    elif any(isinstance(result, Incomplete) for result in settled):
        yield from {_subject(result): result for result in (*unanimous, *(r for _, r in verdicts))}.values()
    else:
        yield from unanimous
        agreed = set(map(_subject, unanimous))
        yield from (result for result in settled if _is_verdict(result) and _subject(result) not in agreed)


def has_too_many_cycles(shards: Sequence[Shard]) -> bool:
    """Loops are then reported by the parts of the network that they tie together, which no shard can tell."""
    topics = {r.topic for _, results in shards for r in results if isinstance(r, Finding) and r.topic}
    kinds = [topic[0] for topic in topics]
    return "cycles" in kinds or kinds.count("cycle") > MOST_CYCLES


def _is_verdict(result: Result) -> bool:
    """On a policy, a firewall's rule or a slice. One shard's may cancel another's, as a violation does a doubt."""
    return isinstance(result, Unchecked) or (isinstance(result, Finding) and not result.topic)


def _subject(result: Result) -> Hashable:
    if isinstance(result, Finding):
        return result.code, result.subjects[: 1 if result.code != "slice-overlap" else 2]
    return result.subject if isinstance(result, Unchecked) else result


def _evidence(traffic: Ranges, result: Result) -> Ranges:
    """Destinations on which the result comes again: its witness's, unless it says more than that shows."""
    if isinstance(result, Finding) and result.witness and (result.topic or not result.details):
        prefix = quick_prefix(str(result.witness.traffic.get("dst_ip")))
        return ((prefix[0] & ~IN_BLOCK, prefix[1] | IN_BLOCK),) if prefix else traffic
    return traffic


def _with_destinations(winner: Finding, parts: Sequence[Finding]) -> Finding:
    prefixes = [parse_addresses(prefix) for part in parts for prefix in part.details["destinations"]]
    destinations = tuple(
        shown
        for version, family in FAMILIES.items()
        for shown in show_prefixes(merge((p.value, p.last) for p in prefixes if p.version == version), family.dst.width)
    )
    message = winner.message.replace(some(winner.details["destinations"]), some(destinations), 1)
    return winner._replace(message=message, details={**winner.details, "destinations": destinations})
