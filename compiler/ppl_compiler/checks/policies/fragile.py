"""The fewest links or nodes whose loss leaves a demand no allowed route.

Any such set must break one of the routes that serve the demand's traffic now, so the search branches on their parts
alone, one failure deeper each round. It stops early where it finds more disjoint routes than failures are left.
"""

from collections.abc import Iterator
from typing import Literal

from ppl_compiler.checks.policies.conflicts import undecided
from ppl_compiler.checks.policies.questions import Network, Question
from ppl_compiler.checks.policies.routing import settled_questions
from ppl_compiler.checks.policies.wording import end_names, listing, routes_of, witness
from ppl_compiler.encodings.route_graph import Ban, Route
from ppl_compiler.model.document import Document
from ppl_compiler.model.findings import Extent, Finding, Result, Subject
from ppl_compiler.model.policies import Policy
from ppl_compiler.model.settings import Settings
from ppl_solvers.budget import Undecided
from ppl_solvers.formula import Formula

Parts = Literal["links", "nodes"]


def fragile(document: Document, failures: int, of: Parts, settings: Settings) -> Iterator[Result]:
    """A `fragile-policy` for each demand that this many failures or fewer can leave without an allowed route."""
    network = Network(document, settings)
    for policy in document.policies:
        yield from _fragile(network, policy, failures, of)


def broken_promises(network: Network) -> Iterator[Result]:
    """Holds each policy to its `survive`."""
    for policy in network.document.policies:
        if policy.survive:
            yield from _fragile(network, policy, policy.survive, "links")


def breaking_links(question: Question) -> tuple[frozenset[int], Formula] | None:
    """The fewest links whose loss breaks a demand's `survive`, and the traffic that they leave without a route."""
    return _Failures(question, "links").smallest(question.demand.policy.survive)


def _fragile(network: Network, policy: Policy, failures: int, of: Parts) -> Iterator[Result]:
    try:
        for question in settled_questions(network, policy):
            search = _Failures(question, of)
            if found := search.smallest(failures):
                yield search.finding(*found)
    except Undecided as error:
        network.settings.deadline.check()
        yield from undecided(policy, "failures that break it", error)


class _Failures:
    """A part is a link's index, or a node's first vertex."""

    def __init__(self, question: Question, of: Parts) -> None:
        self.question, self.of, self.graph = question, of, question.network.graph
        self.ends = end_names(question)

    def smallest(self, most: int) -> tuple[frozenset[int], Formula] | None:
        """The failures, and traffic that they leave without a route."""
        question, level = self.question, [frozenset[int]()]
        for left in range(most, -1, -1):
            deeper: dict[frozenset[int], None] = {}
            for failed in level:
                question.router.deadline.check()
                if self._has_disjoint_routes(failed, left + 1):
                    continue
                self._fail(failed)
                for traffic, route in question.cover():
                    if route is None:
                        return failed, traffic
                    deeper |= dict.fromkeys(failed | {part} for part in self._parts(route))
            if not (level := list(deeper)):
                break
        return None

    def _has_disjoint_routes(self, failed: frozenset[int], count: int) -> bool:
        for _ in range(count):
            self._fail(failed)
            route = self.question.route(self.question.router.among)
            if isinstance(route, int):
                return False
            if not (parts := self._parts(route)):
                break
            failed = failed.union(parts)
        return True

    def _fail(self, parts: frozenset[int]) -> None:
        if self.of == "links":
            self.question.extra = [Ban(0, ways=frozenset(2 * link + back for link in parts for back in (0, 1)))]
        else:
            self.question.extra = [Ban(0, nodes=frozenset(self._names(parts)))]

    def _parts(self, route: Route) -> list[int]:
        if self.of == "links":
            return [arc.link for arc in route if arc.link is not None]
        return [self.graph.copies[name][0] for name in self.graph.nodes(route) if name not in self.ends]

    def _names(self, parts: frozenset[int]) -> tuple[str, ...]:
        if self.of == "links":
            return tuple(self.graph.topology.links[link].name or self.graph.show_link(link) for link in sorted(parts))
        return tuple(str(self.graph.names[vertex]) for vertex in sorted(parts))

    def finding(self, failed: frozenset[int], traffic: Formula) -> Finding:
        question, names = self.question, self._names(failed)
        policy, fail = question.demand.policy, "fail" if len(names) > 1 else "fails"
        cut = tuple(map(self.graph.show_link, sorted(failed))) if self.of == "links" else names
        return Finding(
            "fragile-policy",
            f"{policy.id} has no allowed route {routes_of(question)} when {listing(names)} {fail}",
            (Subject(policy.id, policy.span),),
            witness(question.network, traffic),
            f"add a route that avoids {listing(names)}, or lift a restriction that closes one",
            {"failures": names, "ends": self.ends, f"cut_{self.of}": cut},
            extents=lambda: [Extent(*question.demand.ends, traffic)],
        )
