"""libnftables' JSON, put into nft's own words, so that both forms have one meaning."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from ppl_compiler.model.source import BadInput, BadValue, Problem, Source
from ppl_compiler.readers import jsontext
from ppl_compiler.readers.jsontext import Object
from ppl_compiler.readers.nftables.script import Piece
from ppl_compiler.readers.nftables.syntax import parse

_VERBS = ("add", "create", "insert", "replace", "delete", "destroy", "flush", "rename", "list", "reset")
_BARE = re.compile(r"@?[a-zA-Z_][\w./-]*|\d[\w.]*|[\da-f]*:[\da-f]*:[\da-f.:]*|\*").fullmatch
_KEYWORD = re.compile(
    r"mark|time|day|hour|log|last|counter|queue|drop|accept|return|reject|[io]if\w*|cpu|set|v?map|to|random"
).fullmatch


def pieces(source: Source) -> Iterator[Piece]:
    top = jsontext.load(source)
    if not isinstance(top, Object):
        raise BadInput(Problem(None, f"{source.path} is not nft's JSON", "save the output of nft -j list ruleset"))
    for command in jsontext.each(top.objects("nftables"), _command):
        yield from command


def _command(item: Object) -> list[Piece]:
    verb = "" if "rule" in item else next((word for word in _VERBS if word in item), "")
    wrapped = item.take(verb, Object) if verb else item
    kind = next(iter(wrapped), "")
    if kind == "ruleset":
        return [("statement", f"{verb} ruleset {(wrapped[kind] or {}).get('family', '')}".strip(), item.span)]
    if kind not in ("table", "chain", "rule", "set", "map", "element"):
        return []
    body = wrapped.take(kind, Object)
    keys = ("name",) if kind == "table" else ("table", "chain" if kind == "rule" else "name")
    names = [_name(body.take(key, str)) for key in keys]
    head = f"{verb or 'add'} {kind} {body.take('family', str)} {' '.join(names)}"
    try:
        if kind == "rule":
            places = [f"{key} {body[key]}" for key in ("handle", "index") if verb and key in body][:1]
            statements = " ".join(map(_statement, body.take("expr", list, []))) or "counter"
            return [("statement", " ".join([head, *places, statements]), body.span)]
        if kind == "element":
            return [("statement", f"{head} {_set(body['elem'])}", body.span)]
        if verb not in ("", "add", "create"):
            return [("statement", f"{head} {body.get('newname', '')}".strip(), body.span)]
        inner: list[Piece] = [("statement", text, body.span) for text in _properties(kind, body)]
    except (LookupError, TypeError, AttributeError):
        raise BadValue(f"this {kind} does not follow nft's JSON schema", "see libnftables-json(5)") from None
    return [("open", head, body.span), *inner, ("close", "", body.span)]


@lru_cache(1024)
def _name(text: str) -> str:
    return re.sub(r'[\s{}"$]', "_", text)


def _properties(kind: str, body: Object) -> Iterator[str]:
    if body.get("flags"):
        yield "flags " + ",".join(_listed(body["flags"]))
    if kind == "chain" and "hook" in body:
        devices = f"devices = {_set(body['dev'])} " if "dev" in body else ""
        yield f"type {body['type']} hook {body['hook']} {devices}priority {_expression(body['prio'])}"
    if kind == "chain" and "policy" in body:
        yield f"policy {body['policy']}"
    if kind in ("set", "map"):
        yield "type " + " . ".join(part if isinstance(part, str) else "typeof" for part in _listed(body["type"]))
        if "timeout" in body or any("counter" not in statement for statement in body.get("stmt", ())):
            yield "flags dynamic"
        if body.get("elem"):
            yield "elements = " + _set(body["elem"])


def _statement(item: Object | str) -> str:
    """What cannot be put into words is an `xt` extension, which is not modelled."""
    ((kind, body),) = [("statement in text", item)] if isinstance(item, str) else item.items()
    try:
        return _known_statement(kind, body)
    except LookupError:
        return f"xt {'match' if kind in ('match', 'quota', 'limit', 'ct count') else 'target'} {_quoted(kind)}"


def _known_statement(kind: str, body: Any) -> str:
    match kind:
        case "match":
            sign = "" if body["op"] == "in" else body["op"]
            left, right = _expression(body["left"]), _expression(body["right"])
            return f"{left} {right}" if not sign or (sign == "==" and _is_plain(left)) else f"{left} {sign} {right}"
        case "accept" | "drop" | "continue" | "return" | "notrack" | "queue" | "synproxy":
            return kind
        case "jump" | "goto":
            return f"{kind} {_quoted(body['target'])}"
        case "counter" if isinstance(body, dict) and "map" in body:
            return f"counter name {_expression(body)}"
        case "flow":
            return "flow add @flowtable"
        case "counter" | "log" | "last" | "reset" | "ct helper" | "ct timeout" | "ct expectation" | "secmark":
            return "counter"
        case "vmap":
            return f"{_expression(body['key'])} vmap {_expression(body['data'])}"
        case "mangle":
            return f"{_expression(body['key'])} set {_expression(body['value'])}"
        case "reject":
            reply = (body or {}).get("type")
            return f"reject with {reply}{'' if reply == 'tcp reset' else ' 0'}" if reply else "reject"
        case "limit" | "quota" if isinstance(body, str):
            return f"{kind} name {_quoted(body)}"
        case "limit":
            unit = body.get("rate_unit", "packets").replace("packets", "")
            burst = (
                f" burst {_expression(body['burst'])} {body.get('burst_unit', 'packets')}" if body.get("burst") else ""
            )
            return f"limit rate {_over(body)}{_expression(body['rate'])}{unit and ' ' + unit}/{body['per']}{burst}"
        case "quota":
            return f"quota {_over(body)}{_expression(body['val'])} {body.get('val_unit', 'bytes')}"
        case "ct count":
            return f"ct count {_over(body)}{_expression(body['val'])}"
        case "snat" | "dnat" | "masquerade" | "redirect":
            body = body or {}
            options = [*_listed(body.get("flags", [])), *_listed(body.get("type_flags", []))]
            target = _expression(body["addr"]) if "addr" in body else ""
            target += f" : {_expression(body['port'])}" if "port" in body else ""
            family = body.get("family", "") if kind.endswith("nat") else ""
            return f"{kind} {family} {'prefix' if 'netmap' in options else ''} {target and 'to ' + target}"
        case "set" | "map":
            inner = " ".join([_expression(body["elem"]), *map(_statement, _listed(body.get("stmt", [])))])
            return f"{body['op']} {body[kind]} {{ {inner} }}"
        case "meter":
            return f"meter {body['name']} {{ {_expression(body['key'])} {_statement(body['stmt'])} }}"
        case "xt":
            return f"xt {body['type']} {_quoted(body['name'])}" if body else 'xt target "unnamed"'
    raise LookupError(kind)


def _expression(node: Any) -> str:
    if type(node) is Object:
        ((kind, body),) = node.items()
        return _compound(kind, body)
    if type(node) is int:
        return str(node)
    match node:
        case bool():
            return "exists" if node else "missing"
        case float():
            return str(node).removesuffix(".0")
        case str():
            node = node.removesuffix(" [invalid type]")
            return node if _BARE(node) and not _KEYWORD(node) else _quoted(node)
        case list():
            return "(" + " | ".join(map(_expression, node)) + ")"
    raise TypeError(node)


def _compound(kind: str, body: Any) -> str:
    match kind:
        case "payload" if "base" in body:
            return f"@{body['base']},{body['offset']},{body['len']}"
        case "payload":
            return _selector(body["protocol"], body["field"])
        case "meta" | "socket" | "osf":
            return _selector(kind, body["key"])
        case "ct" | "rt" | "ipsec":
            return _selector(kind, body.get("dir"), body.get("family"), body["key"])
        case "fib":
            return _selector("fib", " . ".join(_listed(body["flags"])), body["result"])
        case "exthdr":
            return _selector(body["name"], body["field"]) if "field" in body else _selector(kind, body["name"])
        case "tcp option" | "ip option" | "sctp chunk":
            return _selector(kind, body["name"], body.get("field"))
        case "numgen" | "jhash" | "symhash":
            what = _expression(body["expr"]) if kind == "jhash" else body.get("mode", "")
            options = (f"{word} {_expression(body[word])}" for word in ("mod", "seed", "offset") if body.get(word))
            return " ".join([kind, what, *options])
        case "set":
            return _set(body)
        case "prefix":
            return f"{body['addr']}/{_expression(body['len'])}"
        case "range":
            return " - ".join(map(_expression, body))
        case "concat":
            return " . ".join(map(_expression, body))
        case "map":
            return f"{_expression(body['key'])} map {_expression(body['data'])}"
        case "elem":
            limits = [_known_statement(name, body[name]) for name in ("limit", "quota", "ct count") if name in body]
            return " ".join([_expression(body["val"]), *limits])
        case "&" | "|" | "^" | "<<" | ">>":
            return "(" + f" {kind} ".join(map(_expression, body)) + ")"
    return _known_statement(kind, body)


@lru_cache(1024)
def _selector(*words: str | None) -> str:
    text = " ".join(word for word in words if word)
    try:
        parse(f"{text} 0")
    except BadValue:
        raise LookupError(text) from None
    return text


def _is_plain(left: str) -> bool:
    """Whether `==` goes without saying."""
    return left[0] != "(" and left not in ("tcp flags", "ct state", "ct status", "ct label")


def _set(items: Any) -> str:
    pairs = (item if isinstance(item, list) else [item] for item in _listed(items))
    return "{ " + ", ".join(" : ".join(map(_expression, pair)) for pair in pairs) + " }"


def _over(body: Object) -> str:
    return "over " if body.get("inv") else ""


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\n]', "'", text) + '"'
