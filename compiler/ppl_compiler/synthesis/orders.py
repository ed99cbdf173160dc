"""What network-wide firewalls deny, as policies, so that tables enforce it too."""

from collections.abc import Iterator

from ppl_compiler.encodings.execution import Executor
from ppl_compiler.encodings.packets import packet_sets
from ppl_compiler.model import fields as f
from ppl_compiler.model.document import Document
from ppl_compiler.model.evaluate import Box
from ppl_compiler.model.lone import ways_in
from ppl_compiler.model.network import Network
from ppl_compiler.model.policies import Pattern, Policy
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.survey import Survey
from ppl_solvers.describe import formula_of
from ppl_solvers.formula import FALSE, all_of, assign
from ppl_solvers.sets import union


def firewall_policies(document: Document, settings: Settings) -> Iterator[Policy]:
    """None where a device changes destinations, as such a firewall judges the final one and a policy the first."""
    network = Network(document)
    if {f.DST_IP, f.DST_IP6, f.DST_PORT} & network.survey.written:
        return
    for firewall in (firewall for firewall in document.firewalls if not firewall.bindings):
        *_, program = ways_in(firewall).values()
        survey = Survey([Box(program)])
        sets = packet_sets(survey, settings)
        summary = Executor(sets, survey, deadline=settings.deadline).summarise(Box(program))
        passed = union([guard for fate, guard in summary.fates.items() if fate.outcome != "dropped"], sets.nothing)
        denied = formula_of(sets, ~sets.exists(passed, summary.oracles | {f.IN_PORT, f.OUT_PORT}))
        both = network.ip_packets == f.IS_IP or bool({f.SRC_IP6, f.DST_IP6} & survey.in_use)
        traffic = assign(denied, f.CONNECTION_OPENING | ({} if both else {f.ETH_TYPE: f.IPV4}))
        if traffic is not FALSE:
            anywhere, family = Pattern((None,), "<*>", firewall.span), f.IS_IP if both else f.IS_IPV4
            name = f"firewall {firewall.rules.name}"
            yield Policy(name, firewall.span, "", None, (anywhere,), all_of(family, traffic), deny=True)
