"""Patterns, policies, their makers and `overrides`."""

import re
from graphlib import CycleError, TopologicalSorter
from typing import Any

from ppl_compiler.model.policies import Nodes, OverLink, Pattern, Policy, Waypoint
from ppl_compiler.model.source import did_you_mean
from ppl_compiler.model.values import parse_number
from ppl_compiler.readers.ppl.names import Names, converted, each
from ppl_compiler.readers.ppl.network import nodes_of, place_of
from ppl_compiler.readers.ppl.predicates import predicate
from ppl_compiler.readers.ppl.syntax import Statement, Tree, Word, bad, first_word
from ppl_compiler.readers.ppl.units import figure

_FLAGS = ("permit", "allow", "deny", "replies", "reachable")
ACTION_NAMES = {flag: flag for flag in _FLAGS} | {
    "waypoint": "waypoint(NODE)", "avoid": "avoid(NODE)", "hopcount": "hopcount := 4", "delay": "delay := 50 ms",
    "jitter": "jitter := 5 ms", "bandwidth": "bandwidth := 40 Mbps", "priority": "priority := 1",
    "survive": "survive := 1",
}  # fmt: skip
_MAX_COUNT = 10**9


def patterns(names: Names, paths: Tree) -> tuple[Pattern, ...]:
    routes = paths.children
    stars = sum(isinstance(route, Word) and route.type == "STAR" for route in routes)
    if stars and len(routes) > 1:
        if bracketed := [route for route in routes if isinstance(route, Tree) and route.data == "pattern"]:
            if stars + len(bracketed) < len(routes):
                raise bad(first_word(paths), "it is not clear where these patterns end", "put each one in < and >")
        else:
            return (_pattern(names, routes, first_word(routes[0]), first_word(routes[-1])),)
    return tuple(pattern for found in each(lambda route: _route(names, route), routes) for pattern in found)


def _route(names: Names, route: Tree | Word) -> tuple[Pattern, ...]:
    if isinstance(route, Tree):
        if route.data == "all_but":
            word = first_word(route)
            raise bad(word, f"!{word.text} can stand only in a pattern", f"did you mean the action avoid({word.text})?")
        opening, *items, closing = route.children
        return (_pattern(names, items, opening.children[0], closing.children[0]),)
    if route.type == "STAR":
        return (Pattern((None,), "<*>", route.span),)
    if route.split_port()[1]:
        raise bad(route, "a port can stand only at the end of a pattern", f"write <{route.text},*> or <*,{route.text}>")
    declared = names.places.find(route)
    if declared.kind == "path":
        return path(names, route)
    if declared.kind == "link":
        return (Pattern((None,), declared.name, route.span, OverLink(declared.body, declared.name)),)
    return (Pattern((None, nodes_of(names, route), None), f"<*,{declared.name},*>", route.span),)


def path(names: Names, word: Word) -> tuple[Pattern, ...]:
    names.paths.declared[word.key] = names.places.declared[word.key]
    return names.paths.resolve(word, lambda declared: patterns(names, declared.body))


def _pattern(names: Names, written: list[Tree | Word], first: Word, last: Word) -> Pattern:
    items = each(lambda index: _item(names, written[index], index in (0, len(written) - 1)), range(len(written)))
    return Pattern(tuple(items), f"<{','.join(item.text if item else '*' for item in items)}>", first.through(last))


def _item(names: Names, item: Tree | Word, at_end: bool) -> Nodes | None:
    word = first_word(item)
    if word.type == "STAR":
        return None
    name, port = word.split_port()
    if port and (not at_end or item is not word):
        raise bad(word, "a port can stand only at the end of a pattern, without !", f"write {name.text}")
    nodes = nodes_of(names, name)
    if port:
        place = place_of(names, word, may_be_new=False)
        return nodes._replace(text=str(place), port=place.port)
    if item is word:
        return nodes
    if word.key not in names.all_but:
        names.all_but[word.key] = Nodes(frozenset(names.document.topology.nodes) - nodes.names, f"!{nodes.text}")
    return names.all_but[word.key]


def define_makers(names: Names, statement: Statement) -> None:
    def add(maker: Tree) -> None:
        word, rank = maker.children
        earlier = next(iter(names.makers.declared.values()), None)
        declared = names.makers.declare(word, "policy maker")
        if rank:
            names.makers.declared[word.key] = declared._replace(body=converted(rank, parse_number, _MAX_COUNT, "rank"))
        if earlier and (earlier.body is None) != (rank is None) and not names.problems:
            raise bad(word, f"only one of {earlier.name} and {word.name} has a rank", "rank all makers, as in smith(1)")

    each(add, statement.parts)


def define_values(names: Names, statement: Statement) -> None:
    for word in statement.parts[0].children:
        if word.key in ACTION_NAMES and word.key != "priority":
            raise bad(word, f"{word.name} is built in", "choose another name")
        names.values.declare(word, "value")


def declare_id(names: Names, word: Word, kind: str) -> None:
    if word.key == "default":
        raise bad(word, "default is the id of `default deny`", "choose another id")
    names.policies.declare(word, kind)


def define_policy(names: Names, statement: Statement) -> None:
    word, maker, paths, target, conditions, actions = statement.parts
    steps = (
        lambda: declare_id(names, word, "policy"),
        lambda: names.makers.find(maker) if names.makers.declared else None,
        lambda: patterns(names, paths),
        lambda: predicate(names, target, conditions),
        lambda: _actions(names, actions.children),
    )
    _, declared, routes, traffic, asked = each(lambda step: step(), steps)
    name, rank = (declared.name, declared.body) if declared else (maker.name, None)
    names.document.policies.append(Policy(word.name, statement.span, name, rank, routes, traffic, **asked))


def _actions(names: Names, actions: list[Tree]) -> dict[str, Any]:
    """The fields of `Policy` that the actions set."""
    asked: dict[str, Any] = {}
    assigned: set[str] = set()

    def add(action: Tree) -> None:
        word, *arguments = action.children
        key = word.key
        if action.data == "assignment":
            if key in assigned:
                raise bad(word, f"{word.name} is set twice", "keep one")
            assigned.add(key)
        match action.data:
            case "action" if key in _FLAGS:
                asked[key] = True
            case "call" if key in ("waypoint", "avoid"):
                stops = tuple(each(lambda stop: _waypoint(names, stop), arguments[0].children))
                field, more = ("waypoints", (stops,)) if key == "waypoint" else ("avoid", stops)
                asked[field] = (*asked.get(field, ()), *more)
            case "assignment" if key in ("bandwidth", "delay", "jitter"):
                asked[key] = figure(key, *arguments)
            case "assignment" if len(arguments) > 1 and (key in ACTION_NAMES or word in names.values):
                raise bad(arguments[1], f"unexpected {arguments[1].text}", "separate actions with commas")
            case "assignment" if key in ("hopcount", "survive"):
                asked[key] = converted(arguments[0], parse_number, _MAX_COUNT, "count")
            case "assignment" if key == "priority" or key not in ACTION_NAMES:
                name = key if key == "priority" else names.values.find(word, ACTION_NAMES).name
                asked["values"] = (*asked.get("values", ()), (name, _spelling(arguments[0].key)))
            case _ if key in ACTION_NAMES or word in names.values:
                raise bad(
                    word, f"{word.name} is not written this way", f"write {ACTION_NAMES.get(key, key + ' := VALUE')}"
                )
            case _:
                meant = {"drop": "deny", "reject": "deny", "block": "deny", "accept": "permit"}.get(key, key)
                hint = did_you_mean(meant, ACTION_NAMES) or f"the actions are {', '.join(ACTION_NAMES)}"
                raise bad(word, f"{word.name} is not an action", hint)

    each(add, actions)
    return asked | {"allow": True} if "reachable" in asked else asked


def _spelling(value: str) -> str:
    """One spelling for each number."""
    if re.fullmatch(r"0x[0-9a-f]{1,32}", value):
        return str(int(value, 16))
    if number := re.fullmatch(r"\+?([0-9]++)(?:\.([0-9]++))?", value):
        return f"{number[1].lstrip('0') or 0}.{(number[2] or '').rstrip('0')}".rstrip(".")
    return value


def _waypoint(names: Names, word: Word) -> Waypoint:
    if (declared := names.places.find(word)).kind == "link":
        return OverLink(declared.body, declared.name)
    return nodes_of(names, word)


def apply_overrides(names: Names, statements: list[Statement]) -> None:
    winners: dict[str, dict[str, Word]] = {}

    def policy_id(word: Word) -> str:
        if (declared := names.policies.find(word)).kind != "policy":
            raise bad(word, f"{declared.name} is an {declared.kind}, not a policy", "only policies override each other")
        return declared.name

    def add(_: Names, word: Word, others: Tree) -> None:
        winner, *losers = each(policy_id, (word, *others.children))
        for loser in losers:
            winners.setdefault(loser, {})[winner] = word

    for statement in statements:
        names.attempt(add, *statement.parts)
    try:
        TopologicalSorter(winners).prepare()
    except CycleError as error:
        cycle = error.args[1]
        message = f"overrides form a cycle: {' overrides '.join(cycle)}"
        raise bad(winners[cycle[-1]][cycle[-2]], message, "remove one of them") from None
    policies = names.document.policies
    policies[:] = [p._replace(overridden_by=tuple(winners[p.id])) if p.id in winners else p for p in policies]
