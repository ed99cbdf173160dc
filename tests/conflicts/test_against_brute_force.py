from dataclasses import replace
from itertools import combinations

import pytest

from ppl_compiler.checks import policies
from ppl_compiler.checks.policies.diff import differences
from ppl_compiler.checks.policies.fragile import fragile
from ppl_compiler.checks.policies.routing import choose_routes
from ppl_compiler.model.findings import Diagnosis, Finding
from ppl_compiler.model.packets import read_packet
from ppl_compiler.model.report import CONFLICT_CODES
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.vocabulary import DAY, DAYS, TIME
from ppl_solvers.formula import holds
from tests.conflicts.brute import POINTS, Brute, matches
from tests.conflicts.documents import parse, random_text


def seeds(auto, sat, z3):
    return [(engine, seed) for engine, count in {"auto": auto, "sat": sat, "z3": z3}.items() for seed in range(count)]


def point_of(witness):
    header = dict(witness.traffic)
    day, time = header.pop("day", "Mon"), header.pop("time", "00:00")
    return {**read_packet(header), DAY: DAYS.index(day), TIME: int(time[:2]) * 60 + int(time[3:])}


def names_of(finding):
    return frozenset(subject.id for subject in finding.subjects)


def compare_conflicts(text, engine):
    document = parse(text)
    brute, results = Brute(document), list(policies.check(document, Settings(engine=engine)))
    assert all(isinstance(result, Finding | Diagnosis) for result in results)
    found = [result for result in results if isinstance(result, Finding) and result.code in CONFLICT_CODES]
    expected = brute.conflicts()
    assert sorted(map(sorted, map(names_of, found))) == sorted(map(sorted, expected)), text
    for finding in found:
        names = names_of(finding)
        assert (finding.code == "overridden") == brute.is_resolved(names)
        assert (finding.code == "unsatisfiable-policy") == (len(names) == 1)
        if "reserve" not in finding.message:
            assert all(holds(brute.policies[name].traffic, point_of(finding.witness)) for name in names)
        assert engine != "auto" or (finding.argument() and finding.extents())

    diagnosis = next((result.policies for result in results if isinstance(result, Diagnosis)), ())
    assert brute.is_cured_by(diagnosis), text
    assert not any(
        brute.is_cured_by(fewer) for size in range(len(diagnosis)) for fewer in combinations(brute.policies, size)
    )

    vacuous = {r.subjects[0].id for r in results if isinstance(r, Finding) and r.code == "vacuous-policy"}
    assert vacuous == {
        policy.id
        for policy in document.policies
        if policy.restricts
        and not policy.demands
        and not all(any(matches(pattern, route) for route in brute.routes) for pattern in policy.patterns)
    }
    if len(expected) > 1:
        first = [
            r for r in policies.check(document, Settings(max_conflicts=1)) if getattr(r, "code", "") in CONFLICT_CODES
        ]
        assert len(first) == 1 and names_of(first[0]) in expected


@pytest.mark.parametrize(("engine", "seed"), seeds(40, 8, 2))
def test_conflicts_are_exactly_the_minimal_ones(engine, seed):
    compare_conflicts(random_text(seed), engine)


@pytest.mark.parametrize(("engine", "seed"), seeds(15, 3, 1))
def test_overloads_are_exactly_the_minimal_ones(engine, seed):
    compare_conflicts(random_text(seed, bandwidth=True), engine)


def open_routes(brute, name):
    """Each demand's pattern, with the allowed routes at each of its points that has any."""
    for pattern, routes, points in brute.demands[name]:
        kinds = {brute.applying[index] for index in points}
        allowed = {kind: brute.open_routes(name, routes, brute.policies, kind) for kind in kinds}
        yield pattern, {index: allowed[brute.applying[index]] for index in points if allowed[brute.applying[index]]}


@pytest.mark.parametrize("of", ["links", "nodes"])
@pytest.mark.parametrize(("engine", "seed"), seeds(10, 2, 0))
def test_failure_sets_are_smallest_and_do_break_the_demand(engine, seed, of):
    document = parse(random_text(seed, ranks=False))
    brute, found = Brute(document), list(fragile(document, 2, of, Settings(engine=engine)))
    links = [link.name or f"{link.a.node} -- {link.b.node}" for link in document.topology.links]
    for name in brute.policies:
        expected = []
        for pattern, allowed in open_routes(brute, name):
            ends = [end.text for end in (pattern.items[0], pattern.items[-1]) if end]
            parts = links if of == "links" else [node for node in document.topology.nodes if node not in ends]
            uses = [
                [{links[link] for link in crossed} if of == "links" else set(nodes) for nodes, crossed in routes]
                for routes in set(map(frozenset, allowed.values()))
            ]
            for size in (1, 2):
                tries = map(set, combinations(parts, size))
                if cuts := [cut for cut in tries if any(all(cut & used for used in routes) for routes in uses)]:
                    expected.append(cuts)
                    break
        reported = [set(finding.details["failures"]) for finding in found if finding.subjects[0].id == name]
        assert sorted(map(len, reported)) == sorted(len(cuts[0]) for cuts in expected)
        assert all(any(failures in cuts for cuts in expected) for failures in reported)


@pytest.mark.parametrize("seed", range(10))
def test_each_point_of_a_demand_gets_one_allowed_route(seed):
    document = parse(random_text(seed, ranks=False))
    brute, chosen = Brute(document), choose_routes(document, Settings())
    for name in brute.policies:
        for pattern, allowed in open_routes(brute, name):
            own = [
                each for each in chosen if each.demand.policy.id == name and each.demand.pattern.items == pattern.items
            ]
            own = [each for each in own if each.demand.pattern.over == pattern.over]
            for index, point in enumerate(POINTS):
                taken = {(each.nodes, each.links) for each in own if holds(each.traffic, point)}
                assert taken <= allowed.get(index, set()) and bool(taken) == (index in allowed)


def allowed_routes(document):
    """At each point."""
    brute = Brute(document)
    closed = {kind: brute.closed(brute.policies, kind) for kind in set(brute.applying)}
    for index, kind in enumerate(brute.applying):
        covered = [routes for each in brute.demands.values() for _, routes, points in each if index in points]
        covered += [brute.matched[name] for name in kind if brute.policies[name].allow]
        yield (set().union(*covered) if document.default_deny else set(brute.routes)) - closed[kind]


@pytest.mark.parametrize(("engine", "seed"), seeds(12, 2, 0))
def test_differences_cover_exactly_the_traffic_that_gains_or_loses_a_route(engine, seed):
    text = random_text(seed) + "\ndefault deny;" * (seed % 4 == 0)
    edits = [
        ("{deny}", "{allow}"),
        ("dst_port == 1", "dst_port == 2"),
        (":= 3", ":= 2"),
        ("2 ms", "1 ms"),
        ("{a}", "{c}"),
    ]
    edited = text
    for before, after in edits:
        edited = edited.replace(before, after, 1)
    old, new = parse(text), parse(edited)
    if seed % 3 == 0:
        new = replace(old, policies=old.policies[1:])
    changes = list(differences(old, new, Settings(engine=engine)))
    for point, before, after in zip(POINTS, allowed_routes(old), allowed_routes(new), strict=True):
        directions = {change.direction for change in changes if holds(change.traffic, point)}
        assert ("tighter" in directions, "looser" in directions) == (bool(before - after), bool(after - before))
