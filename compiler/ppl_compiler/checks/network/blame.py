"""Which rule to name for what happens at a hop."""

from ppl_compiler.model.actions import ACCEPT, flatten
from ppl_compiler.model.findings import Subject
from ppl_compiler.model.network import Network
from ppl_compiler.model.trace import Trace, Visit


def decider(network: Network, visit: Visit, role: str) -> Subject:
    """The rule that decided at a hop, or else its device."""
    if visit.left.rules:
        return Subject.of(visit.left.rules[-1], role)
    return Subject(visit.place.node, network.devices[visit.place.node].span, role)


def forwarder(network: Network, visit: Visit, role: str) -> Subject:
    """The flow or route that sent a packet on, or else the firewall rule that accepted it."""
    table = network.document.forwarding.get(visit.place.node)
    rules = tuple(rule for rule in visit.left.rules if table and rule.id.startswith(f"{table.name}:"))
    rules = rules or tuple(rule for rule in visit.left.rules if ACCEPT in flatten(rule.actions)) or visit.left.rules
    return decider(network, visit._replace(left=visit.left._replace(rules=rules)), role)


def why_unsettled(network: Network, trace: Trace) -> str:
    """Why a trace that ends unsettled leaves a verdict open."""
    last = decider(network, trace.visits[-1], "")
    what = "go to the controller" if trace.outcome == "controller" else f"meet what is not known: {trace.reason}"
    return f"at {last.id} ({last.span}), packets from {trace.visits[0].place} {what}"
