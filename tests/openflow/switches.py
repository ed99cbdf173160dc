from ppl_compiler.model.evaluate import Box, evaluate
from ppl_compiler.model.fields import IN_PORT
from ppl_compiler.model.packets import read_packet, show_packet
from ppl_compiler.model.source import Source
from ppl_compiler.readers import FLOW_FORMATS, Context, read_rules

PORTS = ("1", "2", "3", "4")


def read(text, switch=None):
    return read_rules(Source("s1.flows", text), FLOW_FORMATS, Context("s1", switch=switch))


def ways(rules, ports=PORTS, scratch=None, **fields):
    """Each way that the switch may treat a TCP packet on port 1. A copy is its port or outcome, and what changed."""
    sent = {**read_packet({"in_port": 1, **fields}), **(scratch or {})}
    before = show_packet({**sent, IN_PORT: 0})

    def show(copy):
        after = show_packet({**copy.packet, IN_PORT: 0})
        changes = [
            f"{k}={after.get(k)}" for k in {**before, **after} if before.get(k) != after.get(k) and k != "out_iface"
        ]
        return " ".join([copy.port, *changes]) if copy.outcome == "delivered" and copy.port else copy.outcome

    program = (read(rules) if isinstance(rules, str) else rules).lists["main"]
    return [[show(copy) for copy in copies] for copies in evaluate(Box(program, ports), sent)]


def copies(rules, **fields):
    (only,) = ways(rules, **fields)
    return only
