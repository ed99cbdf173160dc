"""Which packets a policy or a query speaks of in the fields that it does not name."""

from collections.abc import Iterable

from ppl_compiler.model import fields as f
from ppl_compiler.model.devices import LOOPBACK
from ppl_compiler.model.lone import LoneFirewall
from ppl_compiler.model.network import Network
from ppl_compiler.model.values import port_value
from ppl_solvers.formula import TRUE, Formula, all_of, atoms, equals, negate, one_of, variables

_IP_TESTS = {test for plain in (f.IS_IP, f.IS_IPV4, f.IS_IPV6) for test in (plain, negate(plain))}


def opening(named: Iterable[object] = ()) -> Formula:
    """The packets that open a connection, except in the fields that are named."""
    return all_of(*(equals(var, value) for var, value in f.CONNECTION_OPENING.items() if var not in named))


def scope(network: Network, traffic: Formula) -> Formula:
    """IP packets that open a connection, unless the traffic says otherwise."""
    named = variables(traffic)
    kinds = {atom for atom in atoms(traffic) if getattr(atom, "var", None) == f.ETH_TYPE}
    family = f.IS_IP if f.IS_IPV6 in kinds else network.ip_packets
    parts = [opening(named), family if kinds <= _IP_TESTS else TRUE]
    if isinstance(network, LoneFirewall):
        tested = {f.IN_PORT, f.OUT_PORT} & network.survey.in_use - named
        parts += [negate(one_of(var, (0, port_value(LOOPBACK)))) for var in sorted(tested)]
    return all_of(*parts)
