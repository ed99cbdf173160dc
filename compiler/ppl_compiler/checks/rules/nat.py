"""Packets that destination NAT takes round a deny, as a container's published port goes round INPUT."""

from collections.abc import Iterator

from ppl_compiler.checks.rules.ways import FROM_OUTSIDE, OPENS, Line, Way, line_of, names, subject_of
from ppl_compiler.encodings.steps import DENIES, DESTINATION, Step, Unrolling, target
from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import Pick, Program, Set, flatten
from ppl_compiler.model.findings import Finding
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.tables import Hook, RuleSet, reachable_tables
from ppl_solvers.formula import Formula, Point, all_of, variables

_SOURCE = (f.SRC_IP, f.SRC_IP6, f.SRC_TYPE)
_HOOKS: tuple[Hook, ...] = ("input", "forward")


def nat_bypasses(rule_set: RuleSet, ways: list[Way], settings: Settings) -> Iterator[Finding]:
    """Each translation is compared with what the filters would do to the packet as it arrives."""
    forward = next(way for way in ways if way.name == "FORWARD")
    translations = _translations(forward)
    if not translations:
        return
    untranslated = [_untranslated(rule_set, hook, settings) for hook in _HOOKS]
    seen: set[tuple[Line | None, Line | None]] = set()
    for translation in translations:
        box = forward.course.boxes[translation.position]
        denies = [(way, step) for way in untranslated for step in way.course.meeting(box) if step.decision == DENIES]
        named = [(way, deny) for way, deny in denies if line_of(deny) and names(way, deny.guard, f.DST_PORT)]
        if names(forward, translation.guard, *_SOURCE):
            # Where one deny guards both hooks, as kube-proxy's does, NAT for some sources only is a meant exception.
            lines = [{line_of(deny) for way, deny in named if way is each} for each in untranslated]
            named = [(way, deny) for way, deny in named if line_of(deny) not in lines[0] & lines[1]]
        line = line_of(translation)
        for way, deny in named:
            if (line, line_of(deny)) not in seen and (finding := _round(forward, translation, way, deny, True)):
                seen |= {(line, line_of(deny)), (line, None)}
                yield finding
        for way, deny in denies if names(forward, translation.guard, f.DST_PORT) else ():
            if (
                _catches_all(way, deny)
                and (line, None) not in seen
                and (finding := _round(forward, translation, way, deny, False))
            ):
                seen.add((line, None))
                yield finding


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
    return way.name == "INPUT" and set(map(way.course.field_of, variables(deny.guard))) <= broad


def _round(forward: Way, translation: Step, plain: Way, deny: Step, named: bool) -> Finding | None:
    course = forward.course
    denied = plain.course.keeping_from(deny)
    refuters = [course.keeping_from(translation), denied]

    def refute(point: Point) -> Formula | None:
        for refuter in refuters:
            if (excluded := refuter(point)) is not None:
                return excluded
        stop = next((s for s in course.fired(point) if s.decision == DENIES or s.unknown), None)
        return course.firing(stop) if stop else None

    wanted = [course.guard(translation), plain.course.guard(deny), OPENS, FROM_OUTSIDE, *plain.course.limits]
    point = forward.space.find(wanted, refute)
    replayed = point and plain.replay(point, [deny], "dropped") and forward.replay(point, [translation], "delivered")
    if not point or not replayed:
        return None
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
        extents=lambda: [forward.extent(all_of(course.firing(translation), plain.course.firing(deny)))],
    )
