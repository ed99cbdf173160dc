"""Packets that destination NAT takes round a deny, as a container's published port goes round INPUT."""

import re
from collections.abc import Iterator
from functools import partial

from ppl_compiler.checks.rules.ways import CONNECTS, FROM_OUTSIDE, Line, Way, line_of, names, subject_of
from ppl_compiler.encodings.steps import DENIES, DESTINATION, Step, target
from ppl_compiler.encodings.unrolling import Unrolling
from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import Pick, Program, Set, flatten
from ppl_compiler.model.findings import Finding
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.tables import Hook, RuleSet, reachable_tables
from ppl_solvers.formula import Point, all_of, variables
from ppl_solvers.search import first_of

_KUBE_PROXY = re.compile(r"(?:^|/)(?:KUBE-|kube-proxy/)")


def nat_bypasses(rule_set: RuleSet, ways: list[Way], settings: Settings) -> Iterator[Finding]:
    """Each translation is compared with what the filters would do to the packet as it arrives."""
    forward = next(way for way in ways if way.name == "FORWARD")
    translations = [(forward, step) for step in _translations(forward)]
    if not translations:
        return
    local = next(way for way in ways if way.name == "INPUT")
    translations += [(local, step) for step in _translations(local) if _stays_local(step)]
    on_input, on_forward = (_untranslated(rule_set, hook, settings) for hook in ("input", "forward"))
    port_denies = {way: partial(_denies_a_port, way) for way in (on_input, on_forward)}
    catch_alls = [s for s in on_input.course.steps if s.decision == DENIES and _catches_all(on_input, s)]
    seen: set[tuple[Line | None, Line | None]] = set()
    answers: list[Point] = []
    for taken, translation in translations:
        box, line = taken.course.boxes[translation.position], line_of(translation)
        for way in [on_input] if taken is local else port_denies:
            for deny in way.course.meeting(box, only=port_denies[way]):
                if (line, line_of(deny)) in seen or (_by_kube_proxy(translation) and _by_kube_proxy(deny)):
                    continue
                if finding := _round(taken, translation, way, deny, answers, named=True):
                    seen |= {(line, line_of(deny)), (line, None)}
                    yield finding
        for deny in catch_alls if names(taken, translation.guard, f.DST_PORT) else ():
            if (line, None) not in seen and (
                finding := _round(taken, translation, on_input, deny, answers, named=False)
            ):
                seen.add((line, None))
                yield finding


def _denies_a_port(way: Way, step: Step) -> bool:
    return step.decision == DENIES and line_of(step) is not None and names(way, step.guard, f.DST_PORT)


def _translations(way: Way) -> list[Step]:
    """The test of each rule that writes the destination."""
    found: dict[Step, None] = {}
    test = None
    for step in way.course.steps:
        if step.tests:
            test = step
        elif step.write and target(step.write) in DESTINATION and test and test.rule is step.rule and line_of(test):
            found[test] = None
    return list(found)


def _stays_local(translation: Step) -> bool:
    """Whether it changes only the port, or sends to a loopback address, so that input rules judge the result."""
    assert translation.rule
    writes = (a for a in flatten(translation.rule.actions) if isinstance(a, Set | Pick))
    addresses = [write for write in writes if write.field in (f.DST_IP, f.DST_IP6)]
    return all(isinstance(write, Set) and write.field == f.DST_IP and write.value >> 24 == 127 for write in addresses)


def _by_kube_proxy(step: Step) -> bool:
    """It rejects a service that has no local endpoint, and means its own NAT for pods to be the exception."""
    return step.table is not None and bool(_KUBE_PROXY.search(step.table.name))


def _untranslated(rule_set: RuleSet, hook: Hook, settings: Settings) -> Way:
    """The way to one hook without NAT. Without routes, a packet may be for the host or be passing through."""
    arrival = tuple(stage for stage in rule_set.hooks.get("prerouting", ()) if not _translates((stage,)))
    local: Program = (Set(f.OUT_PORT, 0),) if hook == "input" else ()
    program = arrival + local + rule_set.hooks.get(hook, ())
    return Way(rule_set, hook.upper(), program, Unrolling(hook).program(program), rule_set.packets, settings)


def _translates(program: Program) -> bool:
    programs = [program, *(inner for table in reachable_tables(program) for inner in table.programs())]
    return any(isinstance(a, Set | Pick) and a.field in DESTINATION for inner in programs for a in flatten(inner))


def _catches_all(way: Way, deny: Step) -> bool:
    broad = {f.ETH_TYPE, f.FRAGMENT, f.IN_PORT, f.PROTOCOL, f.STATE, f.DST_TYPE}
    return set(map(way.course.field_of, variables(deny.guard))) <= broad


def _passing(taken: Way, translation: Step, plain: Way, deny: Step, last: Point | None) -> Point | None:
    """A new connection from outside that is translated and then accepted, and would be denied as it is."""
    course, space = taken.course, taken.space
    wanted = [course.guard(translation), plain.course.guard(deny), CONNECTS, FROM_OUTSIDE, *plain.course.limits]
    refute = first_of([course.keeping_from(translation), plain.course.keeping_from(deny), course.stopped])
    if last and (point := space.like(last, wanted, refute)):
        return point
    # Knowing the new destination spares the search all rules about others. Only a second translation could undo it.
    written = course.versions.written_after(translation) if course.versions else []
    return (written and space.find(wanted + written, refute)) or space.find(wanted, refute)


def _round(taken: Way, translation: Step, plain: Way, deny: Step, answers: list[Point], named: bool) -> Finding | None:
    course = taken.course
    point = _passing(taken, translation, plain, deny, answers[-1] if answers else None)
    replayed = point and plain.replay(point, [deny], "dropped") and taken.replay(point, [translation], "delivered")
    if not point or not replayed:
        return None
    answers.append(point)
    nat = subject_of(translation, "changes its destination first")
    port = f"port {point[f.DST_PORT]}"
    passed = [subject_of(deny, f"denies {port}, but never sees it")] if line_of(deny) else []
    accepts = [s for s in course.fired(point) if s.position > translation.position and s.tests and s.decision]
    others = [subject_of(step, "accepts it") for step in accepts if line_of(step)][:1]
    hint = "filter it where it is forwarded (for Docker, in DOCKER-USER), or narrow the translation"
    if named:
        code, subjects = "bypass", (*passed, nat, *others)
        message = f"{passed[0].id} denies {port}, but {nat.id} translates the packet first and it is accepted"
    else:
        code, subjects = "published-port", (nat, *passed, *others)
        message = f"{nat.id} opens {port}, which the input rules would deny"
        hint = f"if it should not be open, {hint}"
    return Finding(
        code,
        message,
        subjects,
        replayed[0],
        hint,
        cause="" if named else "NAT opens these ports, which the input rules would deny",
        extents=lambda: [taken.extent(all_of(course.firing(translation), plain.course.firing(deny)))],
    )
