"""What `ovs-ofctl mod-port`, `mod-table` and `set-frags` change about a switch."""

import re
from collections.abc import Collection

from ppl_compiler.model.source import BadValue, Span
from ppl_compiler.readers.openflow.actions import parse_table
from ppl_compiler.readers.openflow.fields import parse_port
from ppl_compiler.readers.openflow.flows import TableId

COMMANDS = {
    "mod-port": "PORT up|down|[no-]flood|[no-]forward|[no-]receive",
    "mod-table": "TABLE drop|continue|controller",
    "set-frags": "normal|drop|nx-match",
}
TABLES = range(254)
_PORT_FLAG = re.compile(r"(no-?)?(flood|forward|receive|up|down|stp|receive-stp|packet-in)")
_NO_MISS_SETTING = re.compile(r"(?:no)?evict|novacancy|vacancy:.*|name:.*")


class Settings:
    def __init__(self) -> None:
        self.fragments = "normal"
        self.misses: dict[TableId, str] = {}
        """The tables that answer a miss with "continue" or "controller"."""
        self.ports: dict[str, dict[str, Span]] = {}
        """What each port does not do: "flood", "forward", "receive" or "up", with the place that says so."""

    def __bool__(self) -> bool:
        return bool(self.fragments != "normal" or self.misses or any(self.ports.values()))

    def change(self, verb: str, words: list[str], span: Span) -> None:
        match verb, [word.lower() for word in words]:
            case "set-frags", ["normal" | "drop" | "nx-match" as mode]:
                self.fragments = mode
            case "mod-table", [table, "drop" | "continue" | "controller" as miss]:
                for id in TABLES if table in ("all", "255") else [parse_table(words[0])]:
                    self.misses[id] = miss
                self.misses = {id: miss for id, miss in self.misses.items() if miss != "drop"}
            case "mod-table", [_, setting] if _NO_MISS_SETTING.fullmatch(setting):
                pass
            case "mod-port", [_, setting] if written := _PORT_FLAG.fullmatch(setting):
                flag, lacking = written[2].replace("down", "up"), self.ports.setdefault(parse_port(words[0]), {})
                if bool(written[1]) == (written[2] == "down"):
                    lacking.pop(flag, None)
                elif flag in ("flood", "forward", "receive", "up"):
                    lacking[flag] = span
            case _:
                raise BadValue(f"{' '.join([verb, *words])} is not a known setting", f"write SWITCH {COMMANDS[verb]}")

    def spelled(self, named: Collection[str]) -> tuple["Settings", list[tuple[str, Span]]]:
        """These, with each port as the flows that name those ports spell it; and the ports where that is not known."""
        spelled, unsure = Settings(), []
        spelled.fragments, spelled.misses = self.fragments, self.misses
        kinds = {port.isdigit() for port in named if port != "LOCAL"}
        for port, lacking in self.ports.items():
            if kinds != {False} and (mininet := re.fullmatch(r"\w+-eth(\d+)", port)) and port not in named:
                port = mininet[1]
            if port != "LOCAL" and port not in named and port.isdigit() not in (kinds or {True}):
                unsure += [(port, span) for span in lacking.values()][:1]
            else:
                spelled.ports.setdefault(port, {}).update(lacking)
        return spelled, unsure

    def ports_without(self, *flags: str) -> tuple[str, ...]:
        """A port that is down lacks them all."""
        return tuple(port for port, lacking in self.ports.items() if not lacking.keys().isdisjoint(("up", *flags)))
