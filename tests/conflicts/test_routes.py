"""Routes through waypoints in grids, where legs get in each other's way, against a walk of every simple path."""

from random import Random

import pytest

from ppl_compiler.checks.policies import questions
from ppl_compiler.checks.policies.questions import Network, route_graph
from ppl_compiler.encodings import route_solver
from ppl_compiler.encodings.route_graph import Ban, Ends
from ppl_compiler.encodings.route_legs import Cut, must_cross, walk_through
from ppl_compiler.encodings.route_search import search_route
from ppl_compiler.encodings.route_solver import RouteSolver
from ppl_compiler.model.patterns import Visitor
from ppl_compiler.model.policies import Nodes
from ppl_compiler.model.settings import Settings
from ppl_solvers.budget import NEVER
from tests.conflicts.documents import parse, results, summary


def grid(side):
    nodes = range(side * side)
    links = [(n, n + 1) for n in nodes if (n + 1) % side] + [(n, n + side) for n in nodes[:-side]]
    return f"define node {', '.join(f'n{n}' for n in nodes)};" + "".join(f"define link <n{a}, n{b}>;" for a, b in links)


def question(source, *stops, closed=(), ways=()):
    names = [frozenset({f"n{stop}"}) for stop in stops[:-1]]
    visiting = Ban(1, ((Visitor([Nodes(name, "") for name in names]), False),), stops=tuple(names))
    closing = Ban(2, nodes=frozenset(f"n{node}" for node in closed), ways=frozenset(ways))
    return Ends((source,), frozenset(stops[-1:])), [visiting, closing]


def exists(graph, stops, closed, ways):
    def walk(vertex, left, used):
        arcs = (arc for arc in graph.arcs[vertex] if arc.head not in {*used, *left[1:]} and arc.way not in ways)
        return not left or any(walk(a.head, left[a.head == left[0] :], used | {a.head}) for a in arcs)

    return walk(stops[0], stops[1:], {stops[0], *closed})


@pytest.mark.parametrize(("engine", "count"), [("auto", 150), ("sat", 40), ("z3", 10)])
def test_a_route_is_found_just_when_there_is_one(engine, count):
    random, graph, answers = Random(1), route_graph(parse(grid(4))), set()
    solver = RouteSolver(graph, engine)
    for _ in range(count):
        closed, *stops = random.sample(range(16), random.randint(4, 6))
        ways = random.sample(range(48), random.choice([0, 6]))
        ends, bans = question(*stops, closed=[closed], ways=ways)
        found = search_route(graph, ends, bans) if engine == "auto" else solver.solve(ends, bans, NEVER)
        answers.add(possible := exists(graph, stops, [closed], ways))
        assert isinstance(found, tuple) == possible
        if possible:
            assert graph.is_route(found) and not any(graph.is_banned(found, ban) for ban in bans)
            assert (found[0].tail, found[-1].head) == (stops[0], stops[-1])
    assert answers == {True, False}


def test_legs_make_way_for_each_other():
    graph = route_graph(parse(grid(12)))
    for stops in (0, 11, 5), (134, 39, 21, 99, 25), (60, 71, 5, 65):
        walk = walk_through(graph, [frozenset({stop}) for stop in stops], graph.closed_by([Ban(0, nodes={"n17"})]))
        assert graph.is_route(walk) and "n17" not in graph.nodes(walk)
        assert [arc.head for arc in walk if arc.head in stops] == list(stops[1:])


def test_legs_that_must_cross_are_a_conflict_unless_a_link_bridges_them():
    policy = "p o {<n0,*,n132>} {*} {*} {permit, waypoint(n143, n11)}"
    bridge = "define link over <n40, n100>;"
    assert summary(grid(12) + policy) == ["unsatisfiable-policy p"]
    assert not results(grid(12) + bridge + policy)
    assert summary(grid(12) + bridge + policy + "q o {over} {*} {*} {deny}") == ["policy-conflict p q"]


@pytest.mark.parametrize("engine", ["auto", "sat"])
@pytest.mark.parametrize("stops", ["n8, n2", "far"])
def test_a_waypoint_binds_only_the_routes_of_its_pattern(engine, stops):
    network = route_graph(parse(grid(3) + "define node far;"))
    names = tuple(frozenset({name}) for name in stops.split(", "))
    through, visiting = Visitor([Nodes(frozenset({"n3"}), "")]), Visitor([Nodes(name, "") for name in names])
    asked = Ends((0,), frozenset({6})), [Ban(1, ((through, True), (visiting, False)), stops=names)]
    found = search_route(network, *asked) if engine == "auto" else RouteSolver(network, engine).solve(*asked, NEVER)
    assert isinstance(found, tuple) and "n3" not in network.nodes(found)


def test_legs_can_meet_where_a_route_comes_back_from_a_middlebox():
    links = "".join(f"define link <{a}, {b}>;" for a, b in ("ax", "xm", "xc", "cd"))
    graph = route_graph(parse("define node a, c, d, x; define middlebox m;" + links))
    assert not must_cross(graph, [graph.vertices(name) for name in "amcd"], graph.closed_by([]))


def test_legs_can_meet_at_a_node_that_is_two_stops():
    graph = route_graph(parse("define node a, b, c; define link <a, b>; define link <b, c>;"))
    assert not must_cross(graph, [graph.vertices(name) for name in "abbc"], graph.closed_by([]))


def test_a_cut_blames_just_the_bans_that_make_it():
    graph = route_graph(parse(grid(3)))
    ends, aside = Ends((0,), frozenset({8})), Ban(4, nodes=frozenset({"n4"}))
    entering = [Ban(1, ways=frozenset({arc.way})) for arc in graph.arcs_into[8]]
    assert search_route(graph, ends, [aside, *entering]) == entering
    for end in ("n0", "n8"):
        assert search_route(graph, ends, [aside, closed := Ban(1, nodes=frozenset({end}))]) == [closed]


@pytest.mark.parametrize("engine", ["sat", "z3"])
def test_a_solver_proves_a_wide_cut_and_a_dead_end_with_little_effort(engine, monkeypatch):
    new_solver = route_solver.new_solver
    monkeypatch.setattr(route_solver, "new_solver", lambda engine, _: new_solver(engine, 2000))
    graph = route_graph(parse(grid(12)))
    solver = RouteSolver(graph, engine)
    for ends, bans in question(0, 143, closed=range(72, 84)), question(30, 11, 100, closed=[10]):
        assert bans[1] in solver.solve(ends, bans, NEVER)
    assert isinstance(walk_through(graph, [{0}, {143}], graph.closed_by(question(0, 1, closed=[1, 12])[1])), Cut)


ZONES = "define host g at a; define host h at c; define host i at c; define zone all {g, h, i};"
PAIRS = "p o {<all,*,all>} {port == 1} {*} {permit}"


@pytest.mark.parametrize(
    ("text", "skipped", "expected"),
    [
        ("", True, []),
        ("q o {b} {*} {*} {deny}", True, []),
        ("q o {b, d} {port == 2} {*} {deny}", True, []),
        ("q o {b, d} {*} {*} {deny}", False, ["policy-conflict p q"]),
        ("q o {a} {*} {*} {deny}", False, ["policy-conflict p q"]),
        ("q o {<h,*,i>} {*} {*} {deny}", False, ["policy-conflict p q"]),
    ],
)
def test_pairs_of_a_zone_are_skipped_only_if_all_are_joined(text, skipped, expected):
    ring = "define node a, b, c, d;" + "".join(f"define link <{a}, {b}>;" for a, b in zip("abcd", "bcda", strict=True))
    network = Network(parse(text := ring + ZONES + PAIRS + text), Settings())
    assert network.joins_all_pairs(network.document.policies[0]) == skipped
    assert summary(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "p o {<y,*,z>} {*} {*} {permit}",
        "p o {<w,*,w>} {*} {*} {permit}",
        "p o {<y,*,y>} {*} {*} {bandwidth := 1 Mbps}",
        "p o {<y,*,y>} {*} {*} {permit} q o {<g,*,a>} {*} {*} {allow} q overrides p;",
    ],
)
def test_no_pair_is_skipped_across_a_host_or_with_more_to_ask(text):
    parted = "define node a, b, c; define host g at a; define link <g, b>; define link <a, c>;"
    parted += "define zone y {a, c}; define zone z {a, b}; define zone w {b, c};"
    network = Network(parse(parted + text), Settings())
    assert not network.joins_all_pairs(network.document.policies[0])


def test_denials_of_traffic_that_never_overlaps_take_few_searches(monkeypatch):
    searches = []
    monkeypatch.setattr(questions, "search_route", lambda *given: searches.append(1) or search_route(*given))
    denials = "".join(f"q{n} o {{n{4 + n % 8}}} {{dst_port == {n}}} {{*}} {{deny}}" for n in range(40))
    assert not results(grid(4) + "p o {<n0,*,n15>} {*} {*} {permit}" + denials)
    assert len(searches) < 100
