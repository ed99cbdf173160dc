"""Reads Junos firewall filters, with the interfaces that they are bound to."""

from typing import Literal

from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import Action, Assume, Call, If, Program, Set, unknown
from ppl_compiler.model.findings import Subject, Unchecked
from ppl_compiler.model.source import BadInput, BadValue, Problem, Source, Span, did_you_mean, problem_at
from ppl_compiler.model.tables import UNFOLLOWED, Attachment, Rule, RuleSet, Table
from ppl_compiler.model.values import Addresses, port_value
from ppl_compiler.readers import Context, filters
from ppl_compiler.readers.filters import DENY, PERMIT
from ppl_compiler.readers.juniper.conditions import Condition, Conditions, Prefix, prefix
from ppl_compiler.readers.juniper.statements import Statement, Words, statements
from ppl_solvers.formula import TRUE, Maybe, variables

_VERSIONS = {"inet": 4, "inet6": 6}
_VERDICTS = {"accept": PERMIT, "discard": DENY, "reject": DENY, "next": ()}
# The actions that leave a packet's fate alone, each with the number of words that follow it.
_MODIFIERS = {
    "accept": 0, "discard": 0, "reject": 0, "next": 1, "log": 0, "syslog": 0, "sample": 0, "port-mirror": 0,
    "service-accounting": 0, "service-filter-hit": 0, "count": 1, "forwarding-class": 1, "loss-priority": 1,
    "port-mirror-instance": 1, "analyzer": 1, "traffic-class-count": 1,
}  # fmt: skip
# Those that let it pass, with an effect that we do not follow.
_POLICERS = "policer", "three-color-policer", "hierarchical-policer", "prefix-action"
_STEERING = (
    "dscp", "traffic-class", "next-ip", "next-ip6", "next-interface", "next-hop-group", "routing-instance",
    "logical-system", "topology",
)  # fmt: skip
_UNFOLLOWED: dict[str, Action] = {
    **dict.fromkeys(_POLICERS, Assume("the policer lets the packet through")),
    **dict.fromkeys(_STEERING, Set(UNFOLLOWED, 1)),
}
MAX_NESTING = 16
_LONGEST_TERM_SHOWN = 40

Key = tuple[str, int]
"""A filter's name and IP version."""


def read(source: Source, context: Context) -> RuleSet:
    reader = _Reader(RuleSet(context.name, "firewall", "juniper", source, []))
    term: Words = ("",)
    for line, words in statements(source, context.name):
        if words[: len(term)] == term:  # most statements go on with the term before
            reader.body.append((line, words[len(term) :]))
            continue
        try:
            reader.body = []
            reader.sort(line, words)
            term = words[: len(words) - len(reader.body[-1][1])] if reader.body else ("",)
        except BadValue as error:
            term = ("",)
            reader.problem(line, error)
    return reader.finish()


class _Reader:
    def __init__(self, rules: RuleSet) -> None:
        self.rules, self.source = rules, rules.source
        self.tables: dict[Key, Table] = {}
        self.terms: dict[Key, dict[str, list[Statement]]] = {}
        self.body: list[Statement] = []
        """That of the term which was sorted last."""
        self.aliases: dict[int, dict[str, int]] = {4: {}, 6: {}}
        """The user's own names for DSCP values."""
        self.prefix_lists: dict[str, list[Prefix]] = {}
        self.bindings: dict[tuple[str, Literal["in", "out"], int], tuple[int, bool, list[str]]] = {}
        self.chained: set[Table] = set()
        """The filters after which a packet may go on to other terms, and so escape the implicit discard."""
        self.problems: list[Problem] = []
        self.noted: set[tuple[str, str]] = set()

    def sort(self, line: int, words: Words, scope: str = "") -> None:
        """Files a statement under what it configures."""
        match words:
            case ("firewall", "family", family, "filter", name, *rest):
                if family in _VERSIONS:
                    self.in_filter(line, (scope + name.strip('"'), _VERSIONS[family]), rest)
                else:
                    self.note(name, line, f"a filter of family {family} is not modelled")
            case ("firewall", "filter", name, *rest):
                self.in_filter(line, (scope + name.strip('"'), 4), rest)
            case ("firewall", "family", _, "simple-filter" | "service-filter" as kind, name, *_):
                self.note(name, line, f"a {kind} is not modelled")
            case ("policy-options", "prefix-list", name, *rest):
                prefixes = self.prefix_lists.setdefault(name, [])
                if rest:
                    known = not rest[0].startswith(("apply-", "dynamic-db"))
                    prefixes.append(prefix(rest[0]) if known else Maybe(f"the {rest[0]} of prefix list {name}"))
            case ("interfaces", name, "unit", unit, "family", "inet" | "inet6" as family, *rest) if not scope:
                self.in_interface(line, f"{name}.{unit}", _VERSIONS[family], rest)
            case ("interfaces", name, "family", *_) if "." in name:  # `set` takes ge-0/0/0.0 for a unit
                self.sort(line, ("interfaces", name.partition(".")[0], "unit", name.partition(".")[2], *words[2:]))
            case ("class-of-service", "code-point-aliases", "dscp" | "dscp-ipv6" as kind, name, bits):
                if len(bits) == 6 and not bits.strip("01"):
                    self.aliases[4 if kind == "dscp" else 6][name.lower()] = int(bits, 2)
            case ("security", "policies" | "nat" as part, *_) | ("services", "nat" | "stateful-firewall" as part, *_):
                self.leave_out(part, line, f"what `{words[0]} {part}` does")
            case ("forwarding-options" | "routing-instances", *_, "filter", "input" | "output", name):
                self.leave_out(name, line, "filtering in a forwarding table")
            case ("groups" | "logical-systems", _, "interfaces", *_, "filter", _, name):
                self.leave_out(name, line, f"its binding inside `{words[0]}`")
            case ("groups" | "logical-systems" as kind, name, "firewall" | "policy-options" as part, *rest):
                self.sort(line, (part, *rest), f"{name}/")
                if kind == "groups" and part == "firewall":
                    self.note(
                        name, line, "inheritance is not modelled: give `show configuration | display inheritance`"
                    )

    def in_filter(self, line: int, key: Key, words: list[str]) -> None:
        if key not in self.tables:
            self.tables[key], self.terms[key] = Table(key[0], default=DENY, span=Span(self.source, line)), {}
        if len(words) > 1 and words[0] == "term":
            self.body = self.terms[key].setdefault(words[1], [])
            self.body.append((line, tuple(words[2:])))
        elif "from" in words or "then" in words:
            raise BadValue(f"unexpected {words[0]} in filter {key[0]}", "write term NAME before from and then")

    def in_interface(self, line: int, port: str, version: int, words: list[str]) -> None:
        port_value(port)  # which refuses a name that is too long
        match words:
            case ["address", text, *_] if "eui-64" not in words:
                own = self.rules.addresses.setdefault(port, [])
                if isinstance(address := prefix(text.partition("/")[0]), Addresses) and address not in own:
                    own.append(address)
            case ["filter", "input" | "output" | "input-list" | "output-list" as way, *names] if names:
                key = (port, "in" if way.startswith("in") else "out", version)
                _, was_list, before = self.bindings.get(key, (0, False, []))  # type: ignore[arg-type]
                is_list, names = way.endswith("list"), [name.strip('"') for name in names if name not in "[]"]
                names = names[1:] if names[:1] == ["filter-name"] else names
                if not names:
                    raise BadValue(f"{way} names no filter", "add its name")
                self.bindings[key] = line, is_list, before + names if is_list and was_list else names  # type: ignore[index]
            case ["filter", "input-chain" | "output-chain" as way, *_]:
                self.note(port, line, f"{way} is not modelled")

    def finish(self) -> RuleSet:
        rules = self.rules
        readers = {version: Conditions(version, self.prefix_lists, self.aliases[version]) for _, version in self.tables}
        for key, table in self.tables.items():
            terms = self.terms[key]  # each is let go once it is a rule, as its words take more room
            table.rules = [self.term(key, name, terms.pop(name), readers[key[1]]) for name in list(terms)]
        deepest = set(self.chained)
        for _ in range(MAX_NESTING):
            actions = (action for table in deepest for rule in table.rules for action in rule.actions)
            deepest = {action.table for action in actions if type(action) is Call}
        for table in deepest:
            message = f"filter {table.name} is nested in itself, or over the limit of {MAX_NESTING} deep"
            self.problems.append(Problem(table.span, message, "flatten the filters"))
        filters.refuse(self.problems)
        if not self.tables and not rules.remarks:
            line, message = self.source.first_line, "there is no firewall filter here"
            if "policer " not in self.source.text:  # interfaces can use those without a filter
                hint = "give the output of `show configuration firewall`"
                raise BadInput(Problem(Span(self.source, line), message, hint))
            self.note(rules.name, line, message)
        self.attach()
        for (name, version), table in self.tables.items():
            rules.lists[name] = rules.lists.get(name, ()) + self.program([table], version)
        for table in self.chained:
            table.default = ()
        rules.tables += self.tables.values()
        matches = (rule.match for table in rules.tables for rule in table.rules)
        fragments = "fragment" in self.source.text and f.FRAGMENT in variables(*matches)
        rules.packets = filters.judged_packets((version for _, version in self.tables), fragments)
        rules.remarks += filters.unmodelled(rules.tables)
        return rules

    def term(self, key: Key, name: str, body: list[Statement], reader: Conditions) -> Rule:
        label = "{}:{}".format(key[0], name.strip('"'))
        conditions: list[Condition] = []
        effects: dict[Action, None] = {}
        actions: Program = PERMIT  # also for a term that only counts or logs
        for line, words in body:
            try:
                if len(words) > 1 and words[0] == "from":
                    conditions += reader.parse(words[1:])
                    continue
                match words:
                    case ("then", word) if word in _VERDICTS:
                        actions = _VERDICTS[word]
                    case ("then", *_):
                        actions = self.actions(label, line, words[1:], actions, effects)
                    case ("filter", nested):
                        actions = self.nested(label, line, (nested.strip('"'), key[1]))
                    case ("apply-groups", *_):
                        conditions.append(Condition("groups", False, (Maybe("apply-groups"),)))
                    case (word, *_) if word not in ("from", "apply-groups-except", "apply-flags", "apply-macro"):
                        raise BadValue(f"unexpected {word} in term {name}", "a term holds from and then")
            except BadValue as error:
                self.problem(line, error)
        first, last = body[0][0], body[-1][0]
        span = Span(self.source, first, 0, 0, last if 0 < last - first < _LONGEST_TERM_SHOWN else 0)
        return Rule(label, reader.match(conditions), (*effects, *actions), span)

    def actions(self, label: str, line: int, words: Words, actions: Program, effects: dict[Action, None]) -> Program:
        while words:
            word = words[0].lower()
            if word in _MODIFIERS:
                actions = _VERDICTS.get(word, actions)
                has_argument = word in ("reject", "discard") and words[1:] and words[1] not in _MODIFIERS
                words = () if has_argument else words[1 + _MODIFIERS[word] :]
            elif word in _UNFOLLOWED:
                self.note(label, line, f"the effect of {word} is not modelled")
                effects[_UNFOLLOWED[word]] = None
                words = words[next((i for i, later in enumerate(words) if i > 1 and later in _MODIFIERS), len(words)) :]
            elif near := did_you_mean(word, [verdict for verdict in _VERDICTS if abs(len(verdict) - len(word)) < 2]):
                raise BadValue(f"{word} is not an action", near)
            else:
                self.note(label, line, f"the action {word} is not modelled")
                return (unknown(f"the action {word} is not modelled"),)
        return actions

    def nested(self, label: str, line: int, key: Key) -> Program:
        if key not in self.tables:
            self.note(label, line, reason := f"the nested filter {key[0]} is not defined")
            return (unknown(reason),)
        self.chained.add(self.tables[key])
        return (Call(self.tables[key]),)

    def attach(self) -> None:
        bound = [
            (place, line, names, [self.tables[name, place[2]] for name in names if (name, place[2]) in self.tables])
            for place, (line, _, names) in self.bindings.items()
        ]
        self.chained.update(table for *_, tables in bound for table in tables[:-1])
        for (port, direction, version), line, names, tables in bound:
            if missing := [name for name in names if (name, version) not in self.tables]:
                self.note(missing[0], line, reason := f"{missing[0]} is bound to {port} but not defined")
                program: Program = (If(f.FAMILIES[version].test, (unknown(reason),)),)
            else:
                program = self.program(tables, version)
                if len(names) > 1:
                    self.rules.lists["+".join(names)] = program
            if port.startswith("lo0."):
                self.note(port, line, "guarding the device itself is not modelled in a network")
            self.rules.attachments.append(Attachment(port, direction, program))
            self.rules.ports.setdefault(port, Span(self.source, line))

    def program(self, tables: list[Table], version: int) -> Program:
        """Several filters act as one, with one implicit discard at its end."""
        if len(tables) == 1 and tables[0] not in self.chained:
            return filters.stage(tables[0], version)
        whole = Table("+".join(table.name for table in tables), default=DENY, span=tables[0].span)
        whole.rules = [Rule("", TRUE, (Call(table),), table.span) for table in tables if table.span]
        return filters.stage(whole, version)

    def leave_out(self, name: str, line: int, feature: str) -> None:
        self.note(name, line, f"{feature} is not modelled")
        if (doubt := filters.left_out(feature))[0] not in self.rules.doubts:
            self.rules.doubts += doubt

    def note(self, name: str, line: int, reason: str) -> None:
        if (name, reason) not in self.noted:
            self.noted.add((name, reason))
            self.rules.remarks.append(Unchecked(Subject(name, Span(self.source, line)), reason))

    def problem(self, line: int, error: BadValue) -> None:
        """Points at the word of the line that the message names first."""
        text = self.source.line(line)
        word = next((word for word in str(error).split() if word in text.replace(";", " ").split()), "")
        self.problems.append(problem_at(Span(self.source, line, text.rfind(word) + 1 if word else 0, len(word)), error))
