"""What the kernel holds once nft has run the commands: tables of chains and sets. Rules are still text here."""

import re
from typing import NamedTuple

from ppl_compiler.model.source import BadValue, Span, did_you_mean
from ppl_compiler.readers.netfilter.hooks import PRIORITIES

FAMILIES = ("ip", "ip6", "inet", "arp", "bridge", "netdev")
_HOOKS = ("prerouting", "input", "forward", "output", "postrouting", "ingress", "egress")
_HOOKS_OF = {"nat": ("prerouting", "input", "output", "postrouting"), "route": ("output",)}
_BASE = re.compile(
    r"type\s+(\S+)\s+hook\s+(\S+)\s+(?:devices?\b\s*=?(.*?))?priority\s+(.+?)(?:\s+devices?\b\s*=?(.*))?"
)
_PRIORITY = re.compile(r"(?:([a-z]+)\s*)?(?:([+-]?)\s*(\d{1,10}))?")
_SET_FLAGS = ("constant", "interval", "timeout", "dynamic")


class Written(NamedTuple):
    text: str
    span: Span


class Chain:
    def __init__(self, span: Span) -> None:
        self.span = span
        self.rules: list[Written] = []
        self.type = self.hook = self.policy = ""
        self.priority = self.order = 0
        self.devices: list[str] = []

    def declare(self, text: str) -> None:
        """Takes `type ... hook ... priority ...`."""
        found = _BASE.fullmatch(text)
        if not found:
            raise BadValue("this is not a whole hook", "write: type filter hook input priority filter; policy drop;")
        kind, hook, devices, priority, later_devices = found.groups()
        self.type, self.hook = among(kind, ("filter", "nat", "route"), "chain type"), among(hook, _HOOKS, "hook")
        if self.hook not in _HOOKS_OF.get(kind, _HOOKS):
            raise BadValue(f"{hook} is no hook for a {kind} chain", f"write one of {', '.join(_HOOKS_OF[kind])}")
        self.devices = re.findall(r'[^\s",{}]+', devices or later_devices or "")
        parts = _PRIORITY.fullmatch(priority.replace('"', ""))
        if not parts:
            raise BadValue(f"{priority} is not a priority", "write a number or a name such as filter, and then ;")
        name = among(parts[1] or "filter", (*PRIORITIES, "out"), "priority")
        self.priority = PRIORITIES.get(name, 100) + int((parts[2] or "") + (parts[3] or "0"))

    def position(self, kind: str, number: str) -> int:
        """The place of the rule with this `index`, or `handle` or `position`."""
        for index, rule in enumerate(self.rules):
            listed = re.search(r"# handle (\d+)\s*$", rule.span.source.line(rule.span.last_line or rule.span.line))
            if number == (str(index) if kind == "index" else listed and listed[1]):
                return index
        raise BadValue(f"{number} is not the {kind} of a rule here", "give the output of nft -a list ruleset instead")


class NamedSet:
    """A set or a map."""

    def __init__(self, span: Span) -> None:
        self.span = span
        self.type = ""
        self.flags: set[str] = set()
        self.changes: list[tuple[bool, Written]] = []
        """Elements in braces, and whether they are added or else deleted."""

    def declare(self, text: str, span: Span) -> None:
        word, rest = re.split(r"(?=\W)|$", text, maxsplit=1)
        rest = rest.strip()
        match word:
            case "type" | "typeof":
                self.type = rest
            case "flags":
                self.flags |= {among(flag.strip(), _SET_FLAGS, "set flag") for flag in rest.split(",")}
            case "elements" if re.fullmatch(r"=\s*\{.*\}", rest):
                self.changes.append((True, Written(rest[1:].strip(), span)))
            case "timeout" | "limit" | "quota" | "ct":
                self.flags.add("dynamic")
            case "size" | "policy" | "auto" | "gc" | "comment" | "counter" | "last":
                pass
            case _:
                raise BadValue(f"{word or text} is unexpected in a set", "write type, flags or elements = { ... }")


class NftTable:
    def __init__(self, family: str, name: str, span: Span) -> None:
        self.family, self.name, self.span = family, name, span
        self.dormant = False
        self.chains: dict[str, Chain] = {}
        self.sets: dict[str, NamedSet] = {}


def among(word: str, known: tuple[str, ...], what: str) -> str:
    if word not in known:
        raise BadValue(f"{word} is not a {what}", did_you_mean(word, known) or f"write one of {', '.join(known)}")
    return word
