"""What synthesis gives."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from ppl_compiler.model.findings import Result
from ppl_compiler.model.report import Report
from ppl_compiler.model.topology import Topology

Target = Literal["openflow", "iptables", "nftables", "cisco"]


class Table(NamedTuple):
    """The text of one device's file."""

    node: str
    suffix: str
    text: str


class Design(NamedTuple):
    """Tables that have not been read back yet. There are none where `results` holds an error."""

    topology: Topology
    tables: tuple[Table, ...] = ()
    rules: int = 0
    fewest_firewalls: bool = False
    fewest_rules: bool = False
    results: tuple[Result, ...] = ()


class Synthesis(NamedTuple):
    target: Target
    satisfiable: bool | None
    """None where nothing was made although no conflict rules it out."""
    report: Report
    """Why nothing was made, or else what `check` says of the result."""
    files: Mapping[str, str] = {}
    """The text of each file in the folder."""
    devices: tuple[str, ...] = ()
    """The nodes that were given a table."""
    rules: int = 0
    """Flows, or firewall rules other than defaults."""
    fewest_firewalls: bool = False
    optimal: bool = False
    """Whether the rules, too, are proved to be the fewest."""

    @property
    def firewalls(self) -> int:
        return 0 if self.target == "openflow" else len(self.devices)

    def exit_code(self) -> int:
        return 3 if self.satisfiable is None and self.report.limits else self.report.exit_code()
