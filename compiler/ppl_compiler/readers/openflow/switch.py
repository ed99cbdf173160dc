"""The rule set that a switch's flows and groups lower to."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain
from operator import attrgetter, itemgetter

from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import Assume, Program, unknown
from ppl_compiler.model.findings import Subject, Unchecked
from ppl_compiler.model.source import BadInput, Problem, Source, Span, did_you_mean
from ppl_compiler.model.tables import Route, Rule, RuleSet
from ppl_compiler.model.values import port_name
from ppl_compiler.readers import Context
from ppl_compiler.readers.openflow import matches, remarks
from ppl_compiler.readers.openflow.conjunctions import Conjunctions
from ppl_compiler.readers.openflow.fields import CONJ_ID, IP_FRAG, VIRTUAL_PORTS
from ppl_compiler.readers.openflow.flows import Flow, Group, Match, Op, Ops, TableId, nested
from ppl_compiler.readers.openflow.held import IPV4, Entry, Routed, Switch, unpacked
from ppl_compiler.readers.openflow.lowering import Lowering, survey
from ppl_compiler.readers.openflow.remarks import Actions
from ppl_solvers.formula import TRUE, Formula, Maybe, all_of

_PORTED = frozenset((f.PROTOCOL, protocol, 0xFF) for protocol in (f.TCP, f.UDP, f.SCTP))


def rule_set(switches: Mapping[str, Switch], format: str, source: Source, context: Context) -> RuleSet:
    """That of the switch which the context names. A file by itself may hold several, which are then kept apart."""
    if len(switches) <= 1:
        return Pipeline(next(iter(switches.values()), Switch()), context.name, format, source).rules
    if context.switch is not None:
        return Pipeline(switches[_named(context.switch, switches, source)], context.name, format, source).rules
    whole = RuleSet(context.name, "flows", format, source, [], packets=f.IS_WHOLE)
    for name, switch in switches.items():
        part = Pipeline(switch, name, format, source).rules
        for table in part.tables:
            table.name = f"{name}/{table.name}"
        whole.tables += part.tables
        whole.lists[name] = part.lists["main"]
        whole.remarks += part.remarks
        whole.packets = TRUE if part.packets is TRUE else whole.packets
    return whole


def _named(wanted: str, switches: Mapping[str, Switch], source: Source) -> str:
    for name in switches:
        if name.lower() in (wanted.lower(), datapath_name(wanted)):
            return name
    hint = did_you_mean(wanted, switches) or f"it holds {', '.join(list(switches)[:10])}"
    raise BadInput(Problem(Span(source, source.first_line), f"this file holds no switch {wanted}", hint))


def datapath_name(id: str) -> str:
    """Mininet's name for a datapath id: s1 for 1, 00:00:00:00:00:00:00:01 or of:0000000000000001."""
    digits = id.lower().removeprefix("of:").removeprefix("0x").replace(":", "")
    if not digits or len(digits) > 20 or digits.strip("0123456789abcdef"):
        return id
    decimal = digits == id and id.isdigit() and not id.startswith("0")
    return f"s{int(digits, 10 if decimal else 16)}" if decimal or digits != id or len(id) == 16 else id


def _samples(routed: list[Routed]) -> Iterator[Entry]:
    """The first of each kind, which speaks for the others in all but their prefix."""
    return map(unpacked, {id(flow[1]): flow for flow in reversed(routed)}.values())


def _place(routed: list[Routed], number: int) -> Span:
    return Span(*routed[bisect_left(routed, (number,))][3])


class Pipeline:
    """One switch, lowered."""

    def __init__(self, switch: Switch, name: str, format: str, source: Source) -> None:
        self.name = name
        self.rules = RuleSet(name, "flows", format, source, [], held=switch)
        self._routed = {table: sorted(flows.values(), key=itemgetter(0)) for table, flows in switch.routed.items()}
        whole = sorted(switch.whole.values())
        entries = sorted([*whole, *(sample for routed in self._routed.values() for sample in _samples(routed))])
        lists: dict[tuple[TableId, int], Entry] = {}
        for entry in entries:
            lists.setdefault((entry[1].table, id(entry[1].actions)), entry)
        by_table: dict[TableId, list[Entry]] = {table: [] for table, _ in lists}
        for entry in whole:
            by_table[entry[1].table].append(entry)
        terms = set(chain.from_iterable(entry[1].match for entry in entries))
        variables = {term[0] for term in terms}
        first = next(iter(by_table), 0)
        start = first if isinstance(first, str) and 0 not in by_table else 0
        written = [(flow.table, flow.actions, f"{name}:{number}", span) for number, flow, span in lists.values()]
        written += [
            (start, bucket.actions, self.group_id(group), span)
            for group, span in switch.groups.values()
            for bucket in group.buckets
        ]
        self.note_ports(entries if f.IN_PORT in variables else [], written)
        features = survey([item[:2] for item in written], terms, self.rules.ports)
        groups = {id: group for id, (group, _) in switch.groups.items()}
        settings, unsure_ports = switch.settings.spelled(self.rules.ports)
        self.lowering = Lowering(start, features, groups, name, settings)
        self._test = partial(
            matches.formula, two_tags=features.vlans, reads_first_fragments=settings.fragments == "nx-match"
        )
        self._atoms = {term: self._test(term) for term in terms}
        self._programs: dict[tuple[TableId, Ops, bool], Program] = {}
        self._shared: dict[Program, Program] = {}

        self.start_with(unsure_ports)
        self.rules.pushes_tags, self.rules.reads_tags = features.pushes_tags, features.vlans
        self.rules.packets = TRUE if IP_FRAG in variables else f.IS_WHOLE
        clauses = {table for table, ops, _, _ in written if any(op.name == "conjunction" for op in ops)}
        for table, _, _, span in reversed(written[: len(lists)]):
            self.lowering.table(table).span = span
        for table, members in by_table.items():
            self.fill(table, members, table in clauses or CONJ_ID in variables)
        self.finish(switch, written)
        self.rules.remarks += remarks.absent_tables(self.lowering, written, by_table)
        self.rules.remarks += remarks.unmodelled(self.lowering, self.rules.tables, written, self._atoms.values())
        self.rules.remarks += [
            remarks.ignored_fields(f"{name}:{n}", flow, span) for n, flow, span in entries if flow.ignored
        ]

    def start_with(self, unsure_ports: list[tuple[str, Span]]) -> None:
        doubts: Program = ()
        for port, span in unsure_ports:
            reason = f"it is not known which port of the flows is {port}: name ports alike in both"
            doubts += (unknown(reason),)
            self.rules.remarks.append(Unchecked(Subject(f"{self.name}:{port}", span), reason))
        self.rules.lists["main"] = doubts + self.lowering.main()

    def finish(self, switch: Switch, written: list[Actions]) -> None:
        """Lowers what needs every flow to be lowered first."""
        lowering = self.lowering
        for group, span in switch.groups.values():
            rule = Rule(self.group_id(group), TRUE, lowering.group(group), span, fixed=True)
            lowering.group_tables[group.id].rules.append(rule)
        self.add_learned(written)
        lowering.action_set.finish(lambda ops: lowering.program(ops, lowering.start))
        lowering.set_misses()
        for lowered in lowering.tables.values():
            lowered.others.sort(key=attrgetter("priority"), reverse=True)

    def group_id(self, group: Group) -> str:
        return f"{self.name}:group{group.id}"

    def note_ports(self, entries: list[Entry], written: list[Actions]) -> None:
        named = [
            (port_name(value), span) for _, flow, span in entries for var, value, _ in flow.match if var is f.IN_PORT
        ]
        for _, ops, _, span in written:
            sent = (op for top in ops if top.name != "learn" for op in nested((top,)) if op.name == "output")
            named += [(op.args[0], span) for op in sent]
        for port, span in sorted(named, key=lambda item: item[1].line):
            if port not in VIRTUAL_PORTS and port != "0":
                self.rules.ports.setdefault(port, span)

    def formula(self, match: Match) -> Formula:
        if matches.IPV6 in match:
            return all_of(*(matches.in_ipv6(term, self._test(term)) for term in match))
        try:
            return all_of(*map(self._atoms.__getitem__, match))
        except KeyError:
            return all_of(*map(self._test, match))

    def program(self, flow: Flow) -> Program:
        """Equal programs are one object."""
        key = flow.table, flow.actions, not _PORTED.isdisjoint(flow.match)
        if key not in self._programs:
            program = self.lowering.prologue(flow.table) + self.lowering.program(flow.actions, flow.table, key[2])
            self._programs[key] = self._shared.setdefault(program, program)
        return self._programs[key]

    def plain_rules(self, members: list[Entry]) -> Iterator[Rule]:
        programs: dict[int, Program] = {}  # flows that are written alike share one `actions` object
        for number, flow, span in members:
            program = programs.get(id(flow.actions))
            if program is None:
                program = self.program(flow)
                if all(op.name != "set_transport" for op in nested(flow.actions)):
                    programs[id(flow.actions)] = program
            yield Rule(f"{self.name}:{number}", self.formula(flow.match), program, span, flow.priority, not number)

    def routes(self, routed: list[Routed]) -> list[Route]:
        kinds = {id(flow[1]): flow[1] for flow in routed}
        programs = {kind: self.program(like) for kind, like in kinds.items()}
        return [(first, last, -like[1], programs[id(like)], number) for number, like, (first, last), _ in routed]

    def fill(self, table: TableId, members: list[Entry], conjunctive: bool) -> None:
        lowered, routed = self.lowering.table(table), self._routed.get(table, [])
        self.rules.tables.append(lowered)
        if not conjunctive:
            lowered.families = {**f.FAMILIES, 4: f.FAMILIES[4]._replace(test=self.formula((IPV4,)))}
            lowered.others += self.plain_rules(members)
            lowered.routes[4], lowered.place = self.routes(routed), partial(_place, routed)
            return
        members = sorted([*members, *map(unpacked, routed)])
        conjunctions = Conjunctions((flow for _, flow, _ in members), self.formula)
        for number, flow, span in members:
            for priority, match in conjunctions.matches(flow):
                lowered.others.append(
                    Rule(f"{self.name}:{number}", match, self.program(flow), span, priority, not number)
                )

    def add_learned(self, written: list[Actions]) -> None:
        """For each `learn`, a rule that stands for whatever flows it may add."""
        seen: set[Op] = set()
        for _, ops, id, span in written:
            for op in nested(ops):
                if op.name == "learn" and op not in seen:
                    seen.add(op)
                    table, priority, constants, _ = op.args
                    match = all_of(self.formula(constants), Maybe(f"a flow that {id} has learned"))
                    assumed = Assume(f"{id} has learned the values and the port that are needed")
                    program = (*self.lowering.prologue(table), assumed, *self.lowering.program(op.inner, table))
                    self.lowering.table(table).others.append(Rule("", match, program, span, priority))
                    reason = "learn may add any flow of its pattern"
                    self.rules.remarks.append(Unchecked(Subject(id, span), reason))
