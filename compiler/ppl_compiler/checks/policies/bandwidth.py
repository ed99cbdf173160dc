"""Reservations that cannot fit together.

Each reservation starts with one route to choose from. Those whose choices never crowd one link are independent, so each
group's minimal overloads are listed by themselves. One that fits after all, given every route, adds the routes that
made it fit to the choices. When none does, the lists are exact: fewer choices can only make more sets overload.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple, TypeAlias

from ppl_compiler.checks.policies.questions import Network, Question
from ppl_compiler.encodings.route_graph import Ban, Route
from ppl_compiler.model.vocabulary import DAY, DAYS, MINUTES_PER_DAY, TIME
from ppl_solvers.cores import connected_groups, minimal_cores, union
from ppl_solvers.formula import TRUE, Formula, In, all_of, atoms, equals, holds

Finder: TypeAlias = Callable[[Question, frozenset[int]], Route | None]
"""Gives a reservation an allowed route that avoids some directions of links."""
Packing: TypeAlias = dict[Question, Route]


class Overload(NamedTuple):
    policies: int
    reservations: tuple[Question, ...]
    moment: Formula
    full: frozenset[int]
    """The directions of links that were too small."""


def need(reservation: Question) -> int:
    return reservation.demand.policy.bandwidth or 0


class Links:
    """Fits reservations into the links' bandwidth."""

    def __init__(self, network: Network) -> None:
        self.network, self.deadline = network, network.budget()
        sizes = enumerate(link.bandwidth for link in network.graph.topology.links)
        self.sizes = {2 * link + back: size for link, size in sizes if size is not None for back in (0, 1)}
        self.too_small = cache(lambda rate: frozenset(way for way, size in self.sizes.items() if size < rate))
        self.full: set[int] = set()

    def ways(self, route: Route) -> list[int]:
        return [arc.way for arc in route if arc.way in self.sizes]

    def first_fit(self, reservations: Iterable[Question], find: Finder) -> Packing:
        """Routes the largest first, and leaves out those that then do not fit."""
        packing: Packing = {}
        load: Counter[int] = Counter()
        for reservation in sorted(reservations, key=need, reverse=True):
            rate = need(reservation)
            avoided = self.too_small(rate)
            while route := find(reservation, avoided):
                if not (full := [way for way in self.ways(route) if load[way] + rate > self.sizes[way]]):
                    packing[reservation] = route
                    load.update(dict.fromkeys(self.ways(route), rate))
                    break
                avoided = avoided.union(full)
        return packing

    def pack(self, reservations: Sequence[Question], find: Finder) -> Packing | None:
        """Branches on a crowded link: one of those that overload it must go another way, and those before it stay."""
        find = cache(find)
        if len(packing := self.first_fit(reservations, find)) == len(reservations):
            return packing
        start = {reservation: self.too_small(need(reservation)) for reservation in reservations}
        if not all(find(*item) for item in start.items()) or self._cut_is_too_small(start, find):
            return None
        stack: list[tuple[dict[Question, frozenset[int]], frozenset[tuple[Question, int]]]] = [(start, frozenset())]
        while stack:
            self.deadline.check()
            avoided, staying = stack.pop()
            packing = self._each_alone(avoided, find)
            choices = [
                (way, [each for each in crowd if (each, way) not in staying and find(each, avoided[each] | {way})])
                for way, crowd in self._crowds(packing)
            ]
            if not choices:
                return packing
            way, movers = min(choices, key=lambda choice: len(choice[1]))
            self.full.add(way)
            for mover in movers:
                stack.append((avoided | {mover: avoided[mover] | {way}}, staying))
                staying |= {(mover, way)}
        return None

    def _each_alone(self, avoided: Mapping[Question, frozenset[int]], find: Finder) -> Packing:
        return {each: route for each, ways in avoided.items() if (route := find(each, ways))}

    def _crowds(self, packing: Packing) -> Iterator[tuple[int, list[Question]]]:
        """Each overloaded direction of a link, with the fewest reservations that overload it."""
        users: dict[int, list[Question]] = {}
        load: Counter[int] = Counter()
        for reservation in sorted(packing, key=need, reverse=True):
            for way in self.ways(packing[reservation]):
                if load[way] <= self.sizes[way]:
                    users.setdefault(way, []).append(reservation)
                    load[way] += need(reservation)
        return ((way, crowd) for way, crowd in users.items() if load[way] > self.sizes[way])

    def _cut_is_too_small(self, start: Mapping[Question, frozenset[int]], find: Finder) -> bool:
        """Whether those that cannot avoid some crowded links need more than these have, in bits or in number."""
        cut: set[int] = set()
        while True:
            free = self._each_alone({each: ways | cut for each, ways in start.items()}, find)
            rates = [rate for each in start if each not in free and (rate := need(each))]
            sizes = [self.sizes[way] for way in cut]
            if rates and (sum(rates) > sum(sizes) or len(rates) > sum(size // min(rates) for size in sizes)):
                self.full |= cut
                return True
            if (crowded := next(self._crowds(free), None)) is None:
                return False
            cut.add(crowded[0])


def allowed_routes(network: Network, policies: int, moment: Formula) -> Finder:
    """Finds routes that these policies allow for all of a reservation's traffic at a moment."""

    def find(reservation: Question, avoided: frozenset[int]) -> Route | None:
        def in_force(causes: int) -> bool:
            return not causes & network.restrictions.all_policies & ~policies and is_live(reservation, causes, moment)

        reservation.router.deadline = network.budget()
        found = reservation.router.find(in_force, [Ban(0, ways=avoided)] if avoided else [])
        return None if isinstance(found, int) else found

    return find


def is_live(reservation: Question, causes: int, moment: Formula) -> bool:
    return reservation.network.points.exist(reservation.traffic, reservation.condition(causes), moment)


class _Group:
    """Reservations in force at one moment, each with a few routes to choose from, as a problem over policies."""

    def __init__(self, links: Links, choices: Mapping[Question, Sequence[Route]], moment: Formula) -> None:
        self.links = links
        policies = links.network.restrictions.all_policies
        self.killers = {
            each: {
                route: [
                    b.causes & policies | each.own for b in each.router.routes[route] if is_live(each, b.causes, moment)
                ]
                for route in routes
            }
            for each, routes in choices.items()
            if is_live(each, 0, moment)
        }
        self.policies = union(each.own for each in self.killers)
        self.policies |= union(mask for routes in self.killers.values() for masks in routes.values() for mask in masks)

    def solve(self, constraints: int) -> Sequence[int] | int:
        def find(reservation: Question, avoided: frozenset[int]) -> Route | None:
            for route, killers in self.killers[reservation].items():
                if all(killer & ~constraints for killer in killers) and avoided.isdisjoint(self.links.ways(route)):
                    return route
            return None

        packing = self.links.pack([each for each in self.killers if each.own & constraints], find)
        if packing is None:
            return constraints
        left_out = [each.own for each in self.killers if each not in packing]
        return left_out + [killer for each, route in packing.items() for killer in self.killers[each][route]]

    def can_join(self, constraints: int) -> bool:
        return True

    def partners(self, constraint: int) -> int:
        return -1


def overloads(network: Network, reservations: Sequence[Question], within: int, known: list[int]) -> Iterator[Overload]:
    """Every minimal overload among the policies `within` that holds no `known` set, and some that are not minimal."""
    links, known = Links(network), list(known)
    strictest = allowed_routes(network, within, TRUE)
    packing = links.first_fit(reservations, strictest)
    if len(packing) == len(reservations):
        return
    choices: dict[Question, list[Route]] = {}
    for each in reservations:
        route = packing.get(each) or strictest(each, links.too_small(need(each)))
        choices[each] = [route] if route else []
    finished: set[tuple[tuple[Question, int], ...]] = set()
    while groups := [group for group in _groups(links, choices) if group not in finished]:
        for group in groups:
            links.deadline = network.budget()
            for policies, moment in _suspects(links, {each: choices[each] for each, _ in group}, within, known):
                involved = [each for each, _ in group if each.own & policies and is_live(each, 0, moment)]
                links.full = set()
                if (fitted := links.pack(involved, allowed_routes(network, policies, moment))) is not None:
                    for each, route in fitted.items():
                        choices[each] += [route] if route not in choices[each] else []
                    break
                known.append(policies)
                yield Overload(policies, tuple(involved), moment, frozenset(links.full))
            else:
                finished.add(group)


def _groups(links: Links, choices: Mapping[Question, Sequence[Route]]) -> Iterator[tuple[tuple[Question, int], ...]]:
    """Reservations that can crowd each other, each with its number of choices."""
    ways = {each: {way for route in routes for way in links.ways(route)} for each, routes in choices.items()}
    load: Counter[int] = Counter()
    for each, used in ways.items():
        load.update(dict.fromkeys(used, need(each)))
    tight = {each: union(1 << way for way in used if load[way] > links.sizes[way]) for each, used in ways.items()}
    exposed = [each for each in choices if tight[each] or all(each.router.routes[route] for route in choices[each])]
    for indices in connected_groups([tight[each] for each in exposed]):
        yield tuple((exposed[index], len(choices[exposed[index]])) for index in indices)


def _suspects(
    links: Links, choices: Mapping[Question, Sequence[Route]], within: int, known: list[int]
) -> Iterator[tuple[int, Formula]]:
    bans = ((each, ban) for each, routes in choices.items() for route in routes for ban in each.router.routes[route])
    conditions = [each.traffic for each in choices] + [each.condition(ban.causes) for each, ban in bans]
    for moment in moments_of(conditions):
        group = _Group(links, choices, moment)
        for policies in minimal_cores(group, 0, group.policies & within, known, links.deadline):
            yield policies, moment


def moments_of(formulas: Sequence[Formula]) -> list[Formula]:
    """One day and time for each way in which the formulas can tell them apart."""
    tests = {atom for atom in atoms(*formulas) if isinstance(atom, In) and atom.var in (DAY, TIME)}
    choices: list[Iterable[Formula]] = []
    for var, size in ((DAY, len(DAYS)), (TIME, MINUTES_PER_DAY)):
        own = [test for test in tests if test.var == var]
        edges = {0} | {edge for test in own for low, high in test.ranges for edge in (low, high + 1) if edge < size}
        kinds = {tuple(holds(test, {var: edge}) for test in own): edge for edge in sorted(edges, reverse=True)}
        choices.append([equals(var, edge) for edge in sorted(kinds.values())])
    return [all_of(day, time) for day, time in product(*choices)]
