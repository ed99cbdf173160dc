"""The rules of one table as matches and programs."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import ACCEPT, DROP, RETURN, Call, Choose, If, Program, unknown
from ppl_compiler.model.source import BadValue, did_you_mean
from ppl_compiler.model.tables import Table
from ppl_compiler.model.values import parse_address, parse_number
from ppl_compiler.readers.netfilter import conntrack, matches
from ppl_compiler.readers.nftables.effects import assignment, reads_packet, translation
from ppl_compiler.readers.nftables.matching import compare, guard_of, is_plain, key_of, keys_of, member, settled
from ppl_compiler.readers.nftables.objects import among
from ppl_compiler.readers.nftables.selectors import HEADERS, NotModelled
from ppl_compiler.readers.nftables.syntax import Node, elements, is_set, parse, show
from ppl_solvers.formula import (
    FALSE,
    TRUE,
    And,
    Formula,
    In,
    Maybe,
    Var,
    all_of,
    any_of,
    conjuncts,
    equals,
    holds,
    masked,
    negate,
    one_of,
)

_SIGNS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "not": "!"}
_VERDICTS: dict[str, Program] = {"accept": (ACCEPT,), "drop": (DROP,), "return": (RETURN,), "continue": ()}
_LIMIT = re.compile(r"limit rate (over |until )?(\d+) ?/ ?(\w+)(?: burst (\d+) ?packets)?")
_METERED = re.compile(r"\{ ?(?P<keys>.+?) (?P<kind>limit rate|ct count) (?P<over>over )?(?P<bound>\d[^{}]*?) ?\}")
_METER_KEY = re.compile(r"(ip6?|tcp|udp|sctp) ([sd]addr|[sd]port)(?: (?:&|and) (\S*[.:]\S+))?")
_CT_ADDRESS = re.compile(r"\b(ct original) (?=[sd]addr)")
_INCIDENTAL = re.compile(r" used \w+ ?\w*bytes| burst 5 packets| size \d+| timeout \w+")
"""What one listing of a stateful match shows and another leaves out."""
_TYPES: dict[Var | None, str] = {
    f.SRC_IP: "ipv4_addr", f.DST_IP: "ipv4_addr", f.SRC_IP6: "ipv6_addr", f.DST_IP6: "ipv6_addr",
    f.SRC_PORT: "inet_service", f.DST_PORT: "inet_service", f.PROTOCOL: "inet_proto",
}  # fmt: skip
VERSIONS = {"ip": 4, "ip6": 6}
_ROOM = Maybe("room in the set that it adds to")
_GRE = 47
_OFFLOADED = all_of(
    conntrack.TRACKED,
    any_of(one_of(f.PROTOCOL, (f.UDP, _GRE)), all_of(f.IS_TCP, masked(f.TCP_FLAGS, 0, f.FIN | f.RST))),
    Maybe("whether the flowtable takes the connection"),
)
"""The kernel's nft_flow_offload_eval ends the rule for every packet but the one that it makes an entry for."""
_ONLY_GUARDS = (_ROOM,), conjuncts(_OFFLOADED)
"""They end the rule where they fail, which matters only if an action follows."""
_NEXT_HEADER = ("field", "ip6 nexthdr")
_IS_LISTENER = all_of(equals(f.PROTOCOL, f.ICMPV6), one_of(f.ICMP_TYPE, (130, 131, 132, 143)))
_HOP_BY_HOP = Maybe("ip6 nexthdr of MLD, which follows a hop-by-hop header,")


class Contents(NamedTuple):
    """A set's keys, each with what it maps to."""

    elements: Mapping[Node, Node]
    changing: bool = False
    type: str = ""


Step: TypeAlias = tuple[tuple[Formula, ...], Program, tuple[In, ...]]
"""One statement: the tests that must hold, what it then does, and the headers that it ties the rule to."""


class Lowering:
    def __init__(self, family: str, chains: Mapping[str, Table], sets: Mapping[str, Contents], mld: bool) -> None:
        """`mld` says that rules name MLD messages. Otherwise, no IPv6 packet has extension headers."""
        self.mld = mld
        self.version, self.chains, self.sets = VERSIONS.get(family), chains, sets
        self._steps: dict[Node, Step] = {}
        self._checked: set[tuple[In, ...]] = set()

    def rule(self, text: str) -> tuple[Formula, Program]:
        if self.version and "ct original " in text:
            text = _CT_ADDRESS.sub(rf"\1 {'ip' if self.version == 4 else 'ip6'} ", text)
        tests: tuple[Formula, ...] = ()
        needs: tuple[In, ...] = ()
        program: Program = ()
        for node in reversed(parse(text)):
            asked, done, tied = self._steps.get(node) or self._step(node)
            if done:
                program = done + ((If(all_of(*tests), program),) if tests and program else program)
                tests = ()
            if program or asked not in _ONLY_GUARDS:
                tests = asked + tests
            needs += tied
        if needs not in self._checked:
            self._check(needs)
        distinct = dict.fromkeys(tests)
        match = And(tuple(distinct)) if len(distinct) > 1 and FALSE not in distinct else all_of(*distinct)
        return settled(match) if "th " in text else match, program

    def _check(self, needs: tuple[In, ...]) -> None:
        own = (f.FAMILIES[self.version].test,) if self.version else ()
        tied = {need for need in (*needs, *own) if isinstance(need, In)}
        if len({need.var for need in tied}) < len(tied):
            hint = "a rule reads one IP version, which its table must have, and one transport protocol"
            raise BadValue("the rule names conflicting protocols", hint)
        self._checked.add(needs)

    def _step(self, node: Node) -> Step:
        hidden = self.mld and node[:2] == ("match", _NEXT_HEADER)
        if node[0] == "match" and node[2] is None and type(word := node[3]) is str and word[0].isdigit() and not hidden:
            try:
                return _plain_matcher(node[1])(word)
            except NotModelled:
                pass
        test, program = self._statement(node)
        if hidden and len({holds(test, {f.ETH_TYPE: f.IPV6, f.PROTOCOL: each}) for each in (0, f.ICMPV6)}) > 1:
            test = any_of(all_of(negate(_IS_LISTENER), test), all_of(f.IS_IPV6, _IS_LISTENER, _HOP_BY_HOP))
        needs = _needs(node[1]) if node[0] in ("match", "vmap") else ()
        step = self._steps[node] = conjuncts(test), program, needs
        return step

    def _statement(self, node: Node) -> tuple[Formula, Program]:
        match node:
            case ("match", left, sign, right):
                return all_of(guard_of(left), self._match(left, _SIGNS.get(sign, sign), right)), ()
            case ("verdict", *_):
                return TRUE, self._verdict(node)
            case ("vmap", key, source):
                return self._lookup(key, source, self._verdict)
            case ("reject", text):
                return _rejects(text), (DROP,)
            case ("assign", text, given):
                target = key_of(("field", text))
                test, program = self._given(given, lambda value: assignment(target, value))
                return all_of(HEADERS.get(text.split()[0], TRUE) if "option" not in text else TRUE, test), program
            case ("nat", text, address, port, flags):
                return self._nat(text.split(), address, port, flags or "")
            case ("own_nat", word, port, flags):
                return self._given(port, lambda value: translation(word, self.version, None, value, flags or ""))
            case ("limit", text):
                return _limit(show(text)), ()
            case ("update", verb, name, body):
                self._contents(name)
                if re.search(r"\b(limit\s+rate|ct\s+count|quota)\b", body):
                    return _metered(name[1:], body) or Maybe(_INCIDENTAL.sub("", show(node))), ()
                return TRUE if verb == "delete" else _ROOM, ()
            case ("update", _):
                return _ROOM, ()
            case ("offload", _):
                return _OFFLOADED, ()
            case ("quiet", _):
                return TRUE, ()
            case ("stateful", text, _) if text.startswith("counter"):
                return TRUE, ()
            case ("stateful", text, str(body)) if text.startswith("meter"):
                return _metered(text.split()[1], body) or Maybe(_INCIDENTAL.sub("", show(node))), ()
            case ("stateful", text, *_) if not text.startswith("synproxy"):
                return Maybe(_INCIDENTAL.sub("", show(node))), ()
            case ("other", "notrack"):
                return TRUE, conntrack.NOTRACK
            case ("other", text) if text.startswith("xt"):
                _, kind, name = text.replace('"', " ").split(None, 2)
                return _extension(kind, name.strip())
        text = "queue" if node[0] == "queue" else show(node)
        return HEADERS["tcp"] if text.startswith("synproxy") else TRUE, (unknown(f"{text} is not modelled"),)

    def _match(self, left: Node, sign: str | None, right: Node) -> Formula:
        if not is_set(right) and right[0] != "@":
            return compare(left, sign, right)
        if sign not in (None, "==", "!="):
            raise BadValue(f"{sign} cannot compare with a set", "use == or !=")
        contents = self._contents(right, left)
        if not contents.changing:
            return member(left, list(contents.elements), sign == "!=")
        guess = Maybe(f"{show(left)} {show(right)} (its content can change)")
        return negate(guess) if sign == "!=" else guess

    def _contents(self, word: str, key: Node = None) -> Contents:
        if is_set(word):
            items = list(elements(word))
            if not items:
                raise BadValue("the set is empty", "put an element between the braces")
            return Contents({key: data for key, data, _ in items}, any(limited for _, _, limited in items))
        if word[0] == "{":
            return Contents({}, changing=True)
        if word[0] != "@" or word[1:] not in self.sets:
            raise BadValue(f"{word} is not a set of this table", did_you_mean(word, self.sets) or "declare it")
        if key:
            _check_type(word, self.sets[word[1:]].type, key)
        return self.sets[word[1:]]

    def _verdict(self, node: Node) -> Program:
        if not node or node[0] != "verdict":
            raise BadValue("an element of the verdict map has no verdict", "write each as: 22 : accept")
        if len(node) == 2:
            return _VERDICTS[node[1]]
        name = node[2].strip('"')
        if name not in self.chains:
            raise BadValue(f"{name} is not a chain of this table", did_you_mean(name, self.chains) or "declare it")
        if self.chains[name].default:
            raise BadValue(f"{name} is a base chain, which cannot be jumped to", "jump to a chain without a hook")
        return (Call(self.chains[name]), RETURN) if node[1] == "goto" else (Call(self.chains[name]),)

    def _given(self, given: Node, use: Callable[[Node], Program]) -> tuple[Formula, Program]:
        if given and given[0] == "lookup":
            return self._lookup(given[1], given[2], use)
        return guard_of(given) if reads_packet(given) else TRUE, use(given)

    def _lookup(self, key: Node, source: str, use: Callable[[Node], Program]) -> tuple[Formula, Program]:
        """A packet whose key is not in the map fails the rule."""
        contents = self._contents(source, key)
        groups: dict[Node, list[Node]] = {}
        for element, data in contents.elements.items():
            if data is None:
                raise BadValue(f"{show(element)} is mapped to nothing", "write each element as KEY : VALUE")
            if element != "*":
                groups.setdefault(data, []).append(element)
        programs = [use(data) for data in groups]
        rest = [use(contents.elements["*"])] if "*" in contents.elements else []
        text = f"{show(key)} map {show(source)}"
        if contents.changing:
            other = (unknown(f"the content of {show(source)} can change"),)
            return all_of(guard_of(key), Maybe(text)), _any([*programs, *rest, other])
        if not all(part.selector.read for part in keys_of(key)):
            sure = rest or _covers(key, list(contents.elements))
            return all_of(guard_of(key), TRUE if sure else Maybe(text)), _any(programs + rest)
        listed = member(key, [element for group in groups.values() for element in group])
        program = _switch(key, list(groups.values()), programs) if groups else ()
        if rest:
            return guard_of(key), (If(listed, program, rest[0]),)
        return all_of(guard_of(key), listed), program

    def _nat(self, words: Sequence[str], address: Node, port: Node, flags: str) -> tuple[Formula, Program]:
        if not address and not port:
            raise BadValue(f"{words[0]} needs an address or a port", f"write: {words[0]} to 192.0.2.1")
        version = next((VERSIONS[word] for word in words if word in VERSIONS), self.version)
        if version is None and address:
            mapped = self._contents(address[2]).elements.values() if address[0] == "lookup" else [address]
            version = 6 if any(":" in show(value) for value in mapped if value) else 4
        program: Program
        if "prefix" in words or "netmap" in flags:
            test, program = TRUE, (unknown(f"{words[0]} of a whole prefix is not modelled"),)
        else:

            def to(host: Node) -> Program:
                return self._given(port, lambda number: translation(words[0], version, host, number, flags))[1]

            test, program = self._given(address, to)
            test = all_of(test, self._given(port, lambda _: ())[0])
        return all_of(f.FAMILIES[version].test if version else TRUE, test), program


def _check_type(name: str, declared: str, key: Node) -> None:
    """Only the usual types are told apart."""
    types = re.findall(r"\w+", declared.partition(":")[0])
    looked_up = [_TYPES.get(part.selector.var) for part in keys_of(key)]
    if set(types) <= set(_TYPES.values()) and all(looked_up) and looked_up != types:
        raise BadValue(f"{name} holds {' . '.join(types)}, which {show(key)} is not", "give each type its own set")


def _needs(left: Node) -> tuple[In, ...]:
    header = left[1].partition(" ")[0] if left[0] == "field" and "option" not in left[1] else ""
    return tuple(part for part in conjuncts(HEADERS.get(header, TRUE))[-1:] if isinstance(part, In))


@lru_cache(maxsize=256)
def _plain_matcher(left: Node) -> Callable[[str], Step]:
    """A short cut for what fills big rule sets: a whole field against one address or number."""
    found, needs = keys_of(left)[0].selector, _needs(left)
    guards, var, read = conjuncts(found.guard), found.var, found.read
    if left[0] != "field" or not var or not read or not is_plain(key_of(left)):
        raise NotModelled
    everything = (0, var.top)

    def step(word: str) -> Step:
        values = read(word)
        return guards if values == everything else (*guards, In(var, (values,))), (), needs

    return step


def _switch(key: Node, groups: Sequence[list[Node]], programs: Sequence[Program]) -> Program:
    """Runs the program of the group that has the key. A balanced tree, as a map may have thousands of targets."""
    if len(groups) == 1:
        return programs[0]
    half = len(groups) // 2
    first, second = _switch(key, groups[:half], programs[:half]), _switch(key, groups[half:], programs[half:])
    test = member(key, [element for group in groups[:half] for element in group])
    return first if first == second else (If(test, first, second),)


def _any(programs: Sequence[Program]) -> Program:
    distinct = tuple(dict.fromkeys(programs))
    return distinct[0] if len(distinct) == 1 else (Choose(distinct),)


def _covers(key: Node, keys: Sequence[Node]) -> bool:
    """Whether the keys list every value of a number generator or hash."""
    found = re.search(r"mod (\d+)(?: seed \w+)?(?: offset (\d+))?$", show(key))
    if not found or key[0] != "field":
        return False
    first = int(found[2] or 0)
    number = key_of(("field", "mark"))
    missing = number.among(keys, negated=True)
    return isinstance(missing, In) and all(high < first or low >= first + int(found[1]) for low, high in missing.ranges)


def _extension(kind: str, name: str) -> tuple[Formula, Program]:
    """A part of an iptables rule that nft lists by its name alone."""
    if name in ("comment", "LOG", "NFLOG", "TRACE", "CHECKSUM", "TCPMSS"):
        return TRUE, ()
    if kind == "match":
        return Maybe(f"xt match {name}"), ()
    return TRUE, (DROP if name == "REJECT" else unknown(f"xt {kind} {name} is not modelled"),)


def _rejects(text: str) -> Formula:
    """A reply of one protocol ties the rule to it."""
    kind = [*text.split(), "", ""][2]
    return {"tcp": HEADERS["tcp"], "icmp": f.IS_IPV4, "icmpv6": f.IS_IPV6}.get(kind, TRUE)


def _metered(name: str, body: str) -> Formula | None:
    """A limit for each address or port, in the words that iptables' hashlimit and connlimit get."""
    found = _METERED.fullmatch(re.sub(r" timeout \w+", "", show(body)))
    if not found:
        return None
    guards, keys = [], []
    for text in found["keys"].split(" . "):
        if not (part := _METER_KEY.fullmatch(text)):
            return None
        guards.append(HEADERS.get(part[1], TRUE))
        bits, mask = 128 if part[1] == "ip6" else 32, parse_address(part[3])[1] if part[3] else None
        free = 0 if mask is None else bits - mask.bit_count()
        if mask is not None and mask != (1 << bits) - (1 << free):
            return None
        keys.append(matches.key(part[2], free))
    if found["kind"] == "ct count":
        under: Formula = matches.connections(parse_number(found["bound"], 2**32))
    else:
        under = _limit(f"limit rate {found['bound']}")
    assert isinstance(under, Maybe)
    under = matches.for_each(under, keys, name.strip('"') if found["kind"] == "limit rate" else "")
    return all_of(*guards, negate(under) if found["over"] else under)


def _limit(text: str) -> Formula:
    found = _LIMIT.fullmatch(text)
    if not found:
        return Maybe(text)
    unit = among(found[3], tuple(matches.SECONDS), "unit of time")
    under = matches.limit(parse_number(found[2], 2**64, "rate"), unit, int(found[4] or 0) or 5)
    return negate(under) if found[1] == "over " else under
