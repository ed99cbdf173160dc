"""Reads the JSON of `aws ec2 describe-network-acls`, `describe-security-groups` and `describe-security-group-rules`."""

from collections.abc import Iterator
from functools import cache, lru_cache, partial
from typing import Any

from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import unknown
from ppl_compiler.model.findings import Subject, Unchecked
from ppl_compiler.model.source import BadInput, BadValue, Problem, Source, Span
from ppl_compiler.model.tables import Attachment, Rule, RuleSet, Table
from ppl_compiler.model.values import parse_number, parse_protocol
from ppl_compiler.readers import Context, filters, jsontext
from ppl_compiler.readers.filters import DENY, DESTINATION, PERMIT, SOURCE
from ppl_compiler.readers.jsontext import Object
from ppl_solvers.formula import TRUE, Formula, Maybe, all_of, between, equals

FIRST_BUILT_IN_RULE = 32767
_WAYS = {False: "ingress", True: "egress"}
_PEER_SIDE = {False: SOURCE, True: DESTINATION}
_COLLECTIONS = "NetworkAcls", "SecurityGroups", "SecurityGroupRules"
_RESOURCE_KEYS = "NetworkAclId", "Entries", "IsEgress", "GroupId", "IpPermissions"
_PERMISSIONS = {False: "IpPermissions", True: "IpPermissionsEgress"}
_PEER_LISTS = "IpRanges", "Ipv6Ranges", "UserIdGroupPairs", "PrefixListIds"
_CIDR_KEYS = "CidrBlock", "Ipv6CidrBlock", "CidrIp", "CidrIpv6", "CidrIpv4"
_NOT_SHOWN = "the output leaves out the group's rules for this direction"
_LEFT_OUT = (unknown(_NOT_SHOWN),)


def read(source: Source, context: Context) -> RuleSet:
    rules = RuleSet(context.name, "firewall", "aws", source, [])
    reader, last_pages = _Reader(), dict[str, Object]()
    jsontext.each(list(_resources(jsontext.load_all(source), last_pages)), reader.resource)
    if not reader.tables:
        hint = "give the output of aws ec2 describe-network-acls or describe-security-groups, as JSON"
        raise BadInput(Problem(Span(source, source.first_line), "there is no network ACL or security group here", hint))
    rules.tables += reader.tables.values()
    for page in last_pages.values():
        if page.get("NextToken"):
            reason = "the output is cut short: more pages follow"
            rules.remarks.append(Unchecked(Subject("NextToken", page.place("NextToken")), reason))
    for table in rules.tables:
        if table.default is _LEFT_OUT and table.span:
            rules.remarks.append(Unchecked(Subject(table.name, table.span), _NOT_SHOWN))
        stage = filters.stage(table)
        rules.lists[table.name] = filters.for_new_connections(stage) if table.kind == "set" else stage
    if len(rules.lists) == len(_WAYS):  # which of several applies to a host, the file does not say
        ingress, egress = rules.lists.values()
        rules.attachments += Attachment(None, "in", ingress), Attachment(None, "out", egress)
    rules.remarks += filters.unmodelled(rules.tables)
    return rules


def _resources(value: Any, last_pages: dict[str, Object]) -> Iterator[Object]:
    """They may be in their collection, or in the bare lists that --query leaves."""
    if isinstance(value, list):
        for item in value:
            yield from _resources(item, last_pages)
    elif isinstance(value, Object):
        for key in _COLLECTIONS:
            if key in value:
                last_pages[key] = value
                yield from value.objects(key)
        if not value.keys().isdisjoint(_RESOURCE_KEYS):
            yield value


class _Reader:
    def __init__(self) -> None:
        self.tables: dict[str, Table] = {}
        self.prefixes = {egress: cache(partial(filters.prefix_match, side)) for egress, side in _PEER_SIDE.items()}
        self.service = cache(_service)
        self.described: set[Table] = set()
        """The lists that a group gives in full. A listing of single rules only repeats them."""
        self.rule_ids: set[str] = set()

    def resource(self, item: Object) -> None:
        if "NetworkAclId" in item or "Entries" in item:
            self.network_acl(item)
        elif "IsEgress" in item:
            self.group_rule(item)
        else:
            self.security_group(item)

    def network_acl(self, acl: Object) -> None:
        name = acl.take("NetworkAclId", str)
        entries = jsontext.each(acl.objects("Entries"), partial(self.entry, name))
        span = acl.place("NetworkAclId")
        for egress, way in _WAYS.items():
            table = self.tables[f"{name}-{way}"] = Table(f"{name}-{way}", default=DENY, span=span)
            own = sorted((entry for entry in entries if entry[0] is egress), key=lambda entry: entry[1])
            table.rules = [rule for _, _, rule in own]

    def entry(self, name: str, entry: Object) -> tuple[bool, int, Rule]:
        egress, number = entry.take("Egress", bool), entry.take("RuleNumber", int)
        protocol = entry.parse("Protocol", _protocol)
        if protocol in (f.ICMP, f.ICMPV6):
            limits, keys = entry.take("IcmpTypeCode", Object, None), ("Type", "Code")
        else:
            limits, keys = entry.take("PortRange", Object, None), ("From", "To")
        if protocol == f.ICMPV6 and entry.get("CidrBlock"):  # AWS then takes every type and code
            limits = None
        service = self.service(protocol, *([limits.take(key, int, -1) for key in keys] if limits else (-1, -1)))
        match, actions = all_of(self.peer(entry, egress), service), entry.parse("RuleAction", filters.verdict)
        rule = Rule(f"{name}-{_WAYS[egress]}:{number}", match, actions, entry.span, 0, number >= FIRST_BUILT_IN_RULE)
        return egress, number, rule

    def group_tables(self, item: Object) -> dict[bool, Table]:
        names = {egress: f"{item.take('GroupId', str)}-{way}" for egress, way in _WAYS.items()}
        for name in names.values():
            if name not in self.tables:
                self.tables[name] = Table(name, "set", DENY, item.span._replace(last_line=0))
        return {egress: self.tables[name] for egress, name in names.items()}

    def group_rule(self, item: Object) -> None:
        egress, name = item.take("IsEgress", bool), item.take("SecurityGroupRuleId", str)
        table, match = self.group_tables(item)[egress], all_of(self.peer(item, egress), self.permission(item))
        if table not in self.described and name not in self.rule_ids:
            self.rule_ids.add(name)
            table.default = DENY
            table.rules.append(Rule(name, match, PERMIT, item.span))

    def security_group(self, group: Object) -> None:
        """A permission is one rule for each of its peers, as the console shows it."""

        def peers(egress: bool, permission: Object) -> list[tuple[Formula, Span]]:
            service = self.permission(permission)
            found = [peer for key in _PEER_LISTS for peer in permission.objects(key, [])]
            return [(all_of(self.peer(peer, egress), service), peer.span) for peer in found]

        for egress, table in self.group_tables(group).items():
            if group.get(_PERMISSIONS[egress]) is None and group.get(_PERMISSIONS[not egress]) is not None:  # --query
                table.default = table.default if table.rules or table in self.described else _LEFT_OUT
                continue
            self.described.add(table)
            permissions, table.default = group.objects(_PERMISSIONS[egress]), DENY
            found = [peer for each in jsontext.each(permissions, partial(peers, egress)) for peer in each]
            table.rules = [Rule(f"{table.name}:{n}", match, PERMIT, span) for n, (match, span) in enumerate(found, 1)]

    def permission(self, item: Object) -> Formula:
        protocol = item.parse("IpProtocol", _protocol)
        return self.service(protocol, item.take("FromPort", int, -1), item.take("ToPort", int, -1))

    def peer(self, item: Object, egress: bool) -> Formula:
        for key in _CIDR_KEYS:
            if item.get(key):
                return item.parse(key, self.prefixes[egress])
        if item.get("PrefixListId"):
            return Maybe(f"the content of prefix list {item.take('PrefixListId', str)}")
        group = item.take("ReferencedGroupInfo", Object, item)
        if name := group.get("GroupId") or group.get("GroupName"):
            return Maybe(f"membership of security group {name}")
        raise BadValue("the rule names no address, prefix list or group", "add its CIDR block")


@lru_cache(256)
def _protocol(text: str) -> int | None:
    return None if text.lower() in ("-1", "all") else parse_protocol(text)


def _service(protocol: int | None, first: int, second: int) -> Formula:
    """The numbers are a port range, or an ICMP type and code, with -1 for any. Other protocols ignore them."""
    if protocol is None:
        return TRUE
    tests = [equals(f.PROTOCOL, protocol)]
    if protocol in (f.ICMP, f.ICMPV6):
        for var, value in ((f.ICMP_TYPE, first), (f.ICMP_CODE, second)):
            tests.append(TRUE if value == -1 else equals(var, parse_number(str(value), var.top, var.name)))
    elif protocol in (f.TCP, f.UDP) and (first, second) != (-1, -1):
        low, high = (parse_number(str(port), f.DST_PORT.top, "port") for port in (first, second))
        tests.append(between(f.DST_PORT, *filters.checked_range(low, high, f"{low}-{high}")))
    return all_of(*tests)
