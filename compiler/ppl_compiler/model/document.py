"""Everything that one PPL file says, with what it includes and binds."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ppl_compiler.model.ctl import Ctl
from ppl_compiler.model.policies import Pattern, Policy
from ppl_compiler.model.source import Source, Span
from ppl_compiler.model.tables import RuleSet
from ppl_compiler.model.topology import Place, Topology
from ppl_compiler.model.vocabulary import Vocabulary
from ppl_solvers.formula import Formula


class Binding(NamedTuple):
    """`at gw` has no port and no direction. `at gw:2` has no direction, and means both."""

    place: Place
    direction: Literal["in", "out"] | None = None


class Firewall(NamedTuple):
    """Network-wide without bindings. A NAT, load balancer or tunnel end is a rule set with hooks, bound to its node."""

    rules: RuleSet
    span: Span
    bindings: tuple[Binding, ...] = ()
    chain: str | None = None
    """A key of `rules.entries`."""


class Checkpoint(NamedTuple):
    """A node where `synth` may put a firewall."""

    span: Span
    required: bool = False
    accepts: bool | None = None
    """What the firewall must do by default, if that is given."""


class Slice(NamedTuple):
    """A place without a port stands for all of the node's ports."""

    name: str
    span: Span
    places: tuple[Place, ...]
    traffic: Formula


class Assertion(NamedTuple):
    id: str
    span: Span
    formula: Ctl


@dataclass
class Document:
    source: Source
    sources: list[Source] = field(default_factory=list)
    """Every file that was read for it, its own first."""
    topology: Topology = field(default_factory=Topology)
    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    policies: list[Policy] = field(default_factory=list)
    paths: dict[str, tuple[Pattern, ...]] = field(default_factory=dict)
    default_deny: Span | None = None
    forwarding: dict[str, RuleSet] = field(default_factory=dict)
    """Each node's flows or routes."""
    firewalls: list[Firewall] = field(default_factory=list)
    checkpoints: dict[str, Checkpoint] = field(default_factory=dict)
    slices: list[Slice] = field(default_factory=list)
    assertions: list[Assertion] = field(default_factory=list)
    translation: Source | None = None
    """The same in PPL, where the source is in another format."""
    names: object = None
    """The PPL reader's table of names, with which it reads a predicate or formula from the command line."""

    @property
    def rule_sets(self) -> list[RuleSet]:
        return [*self.forwarding.values(), *(firewall.rules for firewall in self.firewalls)]
