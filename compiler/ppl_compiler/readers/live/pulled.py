"""What was pulled from a network, and the files that it becomes. Names from devices stay text in both."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import count

from ppl_compiler.model.topology import Place
from ppl_compiler.model.vocabulary import quoted

MAIN = "network.ppl"
HEADING = "// Written by `ppl-compile snapshot`"
TABLE_FILE = re.compile(r"[\w-]+\.(?:flows|groups)(?:\.json)?", re.ASCII)
_LONGEST_NAME = 100


@dataclass
class Switch:
    tables: dict[str, str]
    """The text of each file, by its extension."""
    ports: list[str] | None = None


@dataclass
class Pulled:
    origin: str
    switches: dict[str, Switch] = field(default_factory=dict)
    hosts: dict[str, list[str]] = field(default_factory=dict)
    """With their addresses."""
    links: list[tuple[Place, Place]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def files_of(pulled: Pulled) -> dict[str, str]:
    """By file name."""
    nodes = _distinct([*pulled.switches, *pulled.hosts], lambda name: _text(name).strip() or "_", {"hosts"})
    stems = _distinct(pulled.switches, lambda name: re.sub(r"^-|[^\w-]", "_", name, flags=re.ASCII) or "_", set())

    def place(end: Place) -> str:
        return quoted(nodes[end.node]) + ("" if end.port is None else f":{quoted(_text(end.port))}")

    lines = [f"{HEADING} from {pulled.origin}. Put policies in a file that includes this one."]
    lines += [f"// {_text(note, 1000)}" for note in pulled.notes]
    files: dict[str, str] = {}
    for name, switch in pulled.switches.items():
        own = {f"{stems[name]}.{extension}": text for extension, text in switch.tables.items()}
        paths = ", ".join(f'"{path}"' for path in own)
        lines += ["", f"define flows {place(Place(name))} from {paths};"]
        wired = (end.port for link in pulled.links for end in link if end.node == name and end.port)
        if switch.ports and (ports := sorted({*switch.ports, *wired}, key=lambda port: (len(port), port))):
            lines.append(f"define ports {place(Place(name))} {{{', '.join(quoted(_text(port)) for port in ports)}}};")
        files |= own
    lines.append("")
    for name, addresses in pulled.hosts.items():
        lines.append(" ".join(["define host", place(Place(name)), ", ".join(addresses)]).strip() + ";")
    lines += sorted("define link <{}, {}>;".format(*sorted(map(place, link))) for link in pulled.links)
    return {MAIN: "\n".join(lines).strip() + "\n", **files}


def _text(name: str, longest: int = _LONGEST_NAME) -> str:
    """What can stand between PPL's quotes, which have no escapes."""
    return "".join(c if c.isprintable() and c != '"' else "_" for c in name[:longest])


def _distinct(names: Iterable[str], spell: Callable[[str], str], taken: set[str]) -> dict[str, str]:
    """Spellings that differ in more than letter case. A name that needs no change has the first claim."""
    spellings = {}
    for name in sorted(names, key=lambda name: spell(name) != name):
        stem = spell(name)[:_LONGEST_NAME]
        options = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
        spellings[name] = next(option for option in options if option.lower() not in taken)
        taken.add(spellings[name].lower())
    return spellings
