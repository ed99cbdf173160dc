import random

import pytest

from ppl_compiler.model import fields as f
from ppl_compiler.model.predicates import show_predicate
from ppl_compiler.model.values import port_value
from ppl_compiler.model.vocabulary import DAY, TIME, USER
from ppl_compiler.readers.ppl.reader import read_predicate
from ppl_solvers.formula import all_of, any_of, between, holds, masked, negate, one_of
from tests.ppl.reading import document

NAMES = document('define group g {john, "Mary Ann"};')
VALUES = {
    f.ETH_TYPE: [f.IPV4, f.IPV4, f.IPV6, f.ARP, 0x88CC],
    f.PROTOCOL: [0, f.ICMP, f.TCP, f.TCP, f.UDP, f.ICMPV6, f.SCTP, 255],
    f.SRC_IP: [0, 0x0A000000, 0x0A0000FF, 0x0A010203, 2**32 - 1],
    f.DST_IP6: [0, 1, 2**127, 2**128 - 1],
    f.DST_PORT: [0, 22, 80, 1023, 65535],
    f.TCP_FLAGS: [0, 2, 18, 0x800],
    f.ICMP_TYPE: [0, 8, 135],
    f.ND_TARGET: [0, 5],
    f.STATE: [0, 1, 4],
    f.VLAN_TCI: [0, 0x100A, 0x300A, 0x1FFF],
    f.ETH_SRC: [0, 1, 2**47],
    f.IN_PORT: [0, 3, *map(port_value, ("eth0", "eth1", "a b")), 2**383 + 1],
    USER: [0, 1, 2],
    DAY: [0, 4, 6],
    TIME: [0, 360, 1439],
}


def random_formula(rng, depth):
    if depth and rng.random() < 0.8:
        joined = rng.choice((all_of, any_of))(*(random_formula(rng, depth - 1) for _ in range(rng.randint(2, 3))))
        return negate(joined) if rng.random() < 0.3 else joined
    var = rng.choice([*VALUES, f.ETH_TYPE, f.PROTOCOL, f.PROTOCOL])
    low, high = sorted(rng.choices(VALUES[var], k=2))
    options = [between(var, low, high), one_of(var, (low, high)), rng.choice((f.HAS_PORTS, f.IS_ICMP, f.IS_TAGGED))]
    if var in (f.SRC_IP, f.DST_PORT, f.TCP_FLAGS, f.VLAN_TCI, f.ETH_SRC, f.PROTOCOL, f.ETH_TYPE, f.STATE, f.IN_PORT):
        options.append(masked(var, low, (high or 5) & 0x1FFF & var.top))
    return rng.choice(options)


def random_point(rng):
    point = {var: rng.choice(values) for var, values in VALUES.items()}
    return {var: value for var, value in point.items() if var not in f.FIELDS or holds(f.FIELDS[var].present, point)}


def test_printed_text_parses_back_to_the_same_set():
    rng = random.Random(4)
    points = [random_point(rng) for _ in range(150)]
    for _ in range(500):
        formula = random_formula(rng, rng.randint(0, 3))
        text = show_predicate(formula, NAMES.vocabulary)
        again = read_predicate(text, NAMES)
        assert all(holds(formula, point) == holds(again, point) for point in points), (text, formula)


@pytest.mark.parametrize(
    "text",
    [
        "*",
        "dst_port != 443",
        "src_ip == 10.0.0.0/8, protocol == tcp, dst_port in {22, 80..90}",
        "dst_ip == 2001:db8::/32, src_port >= 1024",
        "protocol == icmp || dst_port == 53",
        "eth_type == arp",
        "in_iface == eth+, tcp_flags == syn/syn+ack, vlan in 10..20",
        "day in Mon..Fri, time in 22:00..06:00",
    ],
)
def test_plain_text_is_printed_as_it_was_written(text):
    assert show_predicate(read_predicate(text)) == text
