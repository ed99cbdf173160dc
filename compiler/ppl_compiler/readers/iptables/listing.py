"""`iptables -L -v` as commands: each row is put back into the options that made it."""

import re
from collections.abc import Callable, Iterator

from ppl_compiler.model.source import BadInput, Problem, Source, Span
from ppl_compiler.readers.iptables.dumps import PROMPT, Line, Sections, guess_version
from ppl_compiler.readers.iptables.targets import TARGETS

HEADING = re.compile(r"^[ \t]*Chain\s+(\S+)\s+\((?:policy\s+(\w+).*|\d+\s+references?)\)", re.MULTILINE)
_WORD = re.compile(r'"[^"]*"(?!\S)|\S+')
_COUNT = r"\d+[KMGT]?\s+"
_ROW = (
    rf"{_COUNT}{_COUNT}(?:(?P<target>\S+)\s+)??(?P<p>!?[\w-]+?){{opt}}\s+(?P<i>\S+)\s+(?P<o>\S+)"
    r"\s+(?P<s>\S*[.:]\S*|!?anywhere|!?localhost)\s+(?P<d>[^\s\[]+)\s*(?P<goto>\[goto\])?(?P<rest>.*)"
)
_ROWS = re.compile(_ROW.format(opt=r"\s*(?P<f>--|-f|!f)")), re.compile(_ROW.format(opt="(?P<f>)").replace(")??", ")?"))
"""Older ip6tables leaves the `opt` column empty."""

_Found = re.Match[str]


def _option(name: str, value: str | None) -> str:
    """A value starts with `!` where it is negated."""
    return "" if not value else f" ! {name} {value[1:].strip()}" if value[0] == "!" else f" {name} {value}"


def _transport(found: _Found) -> str:
    module, source, destination, negated, mask, flags = found.groups()
    ports = _option("--sport", source) + _option("--dport", destination)
    return f" -m {module}{ports}" + (_option("--tcp-flags", f"{negated}{mask} {flags}") if mask else "")


def _simple(module: str, name: str) -> Callable[[_Found], str]:
    return lambda found: f" -m {module}" + _option(name, "".join(found.groups("")))


def _pairs(module: str) -> Callable[[_Found], str]:
    """For phrases that spell out their options, as in `src-type !LOCAL` or `! ctstate NEW`."""
    pair = r"(! ?)?([a-z-]+) (!? ?\S+)"
    return lambda found: f" -m {module}" + "".join(_option(f"--{n}", no + v) for no, n, v in re.findall(pair, found[1]))


def _icmp(found: _Found) -> str:
    protocol, negated, kind, code, name = found.groups()
    module, option = ("icmp", "--icmp-type") if protocol == "icmp" else ("icmp6", "--icmpv6-type")
    return f" -m {module}" + _option(option, negated + (name or (f"{kind}/{code}" if code else kind)))


def _ranges(found: _Found) -> str:
    ranges = re.findall(r"(source|destination) IP range (!? ?\S+)", found[0])
    return " -m iprange" + "".join(_option("--src-range" if end == "source" else "--dst-range", v) for end, v in ranges)


def _comparison(found: _Found) -> str:
    module, test = found[1].lower(), {"==": "eq", "!=": "eq", "<": "lt", ">": "gt"}[found[2]]
    return f" -m {module}" + _option(f"--{module}-{test}", "!" * (found[2] == "!=") + found[3])


_PHRASES: list[tuple[str, Callable[[_Found], str]]] = [
    (r"(tcp|udp|sctp)(?: spts?:(\S+?))?(?: dpts?:(\S+?))?(?: ?flags: ?(!?) ?(\w[\w,]*)/([\w,]+))?", _transport),
    (r"multiport ((?:[sd]?ports) +!? ?\S+)", lambda f: " -m multiport" + _option(*("--" + f[1]).split(None, 1))),
    (r"((?:! )?state \S+)", _pairs("state")),
    (r"((?:! )?ct(?:state|proto|dir|orig\w+) \S+(?: (?:! )?ct(?:proto|dir|orig\w+) \S+)*)", _pairs("conntrack")),
    (r"ADDRTYPE match ((?:src|dst)-type \S+(?: dst-type \S+)?)(?!.*limit-(?:in|out))", _pairs("addrtype")),
    (r"(icmp|ipv6-icmp) ?(!?) ?(?:type (\d+)(?: code (\d+))?|([a-zA-Z][\w-]+))", _icmp),
    (r"(?:source|destination) IP range !? ?\S+(?: destination IP range !? ?\S+)?", _ranges),
    (r"mark match (!?) ?(\S+)", _simple("mark", "--mark")),
    (r"connmark match +(!?) ?(\S+)", _simple("connmark", "--mark")),
    (r"MAC ?(!?) ?((?:\w\w:){5}\w\w)", _simple("mac", "--mac-source")),
    (r"length (!?\S+)", _simple("length", "--length")),
    (r"DSCP match (!?\S+)", _simple("dscp", "--dscp")),
    (r"tos match ?(!?\S+)", _simple("tos", "--tos")),
    (r"(!?) ?match-set (\S+ \S+)(?! return-nomatch)", _simple("set", "--match-set")),
    (r"PKTTYPE (!?)= (\w+)", _simple("pkttype", "--pkt-type")),
    (r"(!?) ?owner UID match (\S+)", _simple("owner", "--uid-owner")),
    (r"(?:TTL|HL) match (TTL|HL) (==|!=|<|>) (\d+)", _comparison),
    (r"limit: avg (\S+) burst (\d+)", lambda f: f" -m limit --limit {f[1]} --limit-burst {f[2]}"),
]
_PHRASE = [(re.compile(rf"{pattern}(?!\S)\s*"), spell) for pattern, spell in _PHRASES]

_TARGET_PHRASES = {
    "REJECT": (r"reject-with \S+", ""),
    "DNAT": (r"to:(\S*)(?: random| persistent)*", r" --to-destination \1"),
    "SNAT": (r"to:(\S*)(?: random\S*| persistent)*", r" --to-source \1"),
    "MASQUERADE": (r"masq ports: (\S+)(?: random\S*)?", r" --to-ports \1"),
    "REDIRECT": (r"redir ports (\S+)(?: random)?", r" --to-ports \1"),
    "NOTRACK": ("NOTRACK|CT notrack", ""),
    "CT": (r"NOTRACK|CT notrack.*", " --notrack"),
    "DSCP": (r"DSCP set (\S+)", r" --set-dscp \1"),
    "TOS": (r"TOS (set|and|or|xor) ?(\S+)", r" --\1-tos \2"),
    "TTL": (r"TTL (set|dec|inc)\w* (?:to|by) (\d+)", r" --ttl-\1 \2"),
    "HL": (r"HL (set|dec|inc)\w* (?:to|by) (\d+)", r" --hl-\1 \2"),
}


def _target(name: str, rest: str) -> tuple[str, str]:
    """The target's options, and the text before them, which is about matches."""
    if name in _TARGET_PHRASES and (found := re.search(rf"(?<!\S)(?:{_TARGET_PHRASES[name][0]})$", rest)):
        random = " --random" * (name == "SNAT" and " random" in found[0])
        return found.expand(_TARGET_PHRASES[name][1]) + random, rest[: found.start()]
    if name in ("MARK", "CONNMARK") and (found := re.search(rf"\b{name} (\w+) ?(.*)$", rest)):
        verb = "set-xmark" if found[1] == "xset" else f"{found[1]}-mark"
        return f" --{verb} " + re.sub(r"(\w*mask)", r"--\1", found[2].replace("~", "")), rest[: found.start()]
    if name in ("MASQUERADE", "REDIRECT"):
        matches, count = re.subn(r"random\S*$", "", rest)
        return " --random" * count, matches
    if name == "CT" or (name in TARGETS and TARGETS[name].options is None):
        own = re.search(rf"(?<!\S)(?:{name}|nflog-\w+|add-set|del-set)\b", rest)
        return "", rest[: own.start()] if own else rest
    return "", rest


def _matches(rest: str) -> str:
    options, unknown, position = "", [], 0
    while position < len(rest):
        for pattern, spell in _PHRASE:
            if found := pattern.match(rest, position):
                options += spell(found)
                position = found.end()
                break
        else:
            unknown.append(next(_WORD.finditer(rest, position))[0])
            position += len(unknown[-1]) + 1
    text = re.sub(r'["\\]', "", " ".join(unknown))
    return options + (f' -m listed --text "{text}"' if text else "")


def _command(chain: str, row: _Found) -> str:
    target = row["target"] or ""
    options, rest = _target(target, " ".join(re.sub(r"/\*.*\*/", "", row["rest"]).split()))
    command = f"-A {chain}" + _option("-p", row["p"]) + {"-f": " -f", "!f": " ! -f"}.get(row["f"], "")
    for name in "iosd":
        if row[name] not in ("*", "any", "anywhere", "0.0.0.0/0", "::/0"):
            command += _option(f"-{name}", row[name].replace("anywhere", "0/0"))
    return command + _matches(rest.strip()) + _option("-g" if row["goto"] else "-j", target) + options


def listed_lines(source: Source, problems: list[Problem]) -> Iterator[Line]:
    sections, chain, columns = Sections(), "", list[str]()
    for number, line in enumerate(source.lines, source.first_line):
        text, span = line.strip(), Span(source, number)
        if heading := HEADING.match(text):
            chain, policy, columns = heading[1], heading[2], []
            if policy:
                sections.policy(chain)
            sections[-1].lines.append((number, f"-P {chain} {policy}" if policy else f"-N {chain}"))
        elif not text or not chain or text[0] == "#" or PROMPT.match(text):
            sections.heading(text)
        elif not columns:
            columns = text.split()
            if "target" in columns and "destination" in columns and "in" not in columns:
                message = "this listing hides the rules' interfaces, as `iptables -L` does without -v"
                raise BadInput(Problem(span, message, "use `iptables-save`, or `iptables -L -n -v`"))
            if columns[-1] != "destination":
                problems.append(Problem(span, "the chain's row of column names is missing or cut short", _HINT))
        else:
            text = text.split(None, 1)[-1] if columns[0] == "num" else text
            if row := _ROWS[0].fullmatch(text) or _ROWS[1].fullmatch(text):
                sections[-1].lines.append((number, _command(chain, row)))
            else:
                problems.append(Problem(span, "this is not a whole row of a listing", _HINT))
    if not columns:
        problems.append(Problem(span, f"the listing is cut short in the chain {chain}", _HINT))
    version = guess_version(source, r"\s!?")
    for section in sections:
        yield from section.commands(version)


_HINT = "use the whole output of `iptables-save`, or of `iptables -L -n -v`"
