import pytest

from ppl_compiler.model.source import BadInput
from ppl_solvers.formula import conjuncts
from tests.vendors.reading import read, verdict

PLAIN = "tcp 10.0.0.* any any 80-89 accept\nudp any any 10.1.0.0/16 53,123 deny\n"


def meaning(text):
    return [(rule.id, set(conjuncts(rule.match)), rule.actions) for rule in read(text, "table").tables[0].rules]


@pytest.mark.parametrize(
    "text",
    [
        'Office rules,,\n\nProtocol,Source IP,Source Port,Destination IP,Destination Port,Action,Notes\n'
        'TCP,10.0.0.0/24,,*,80 - 89,Allow,"web,\nmostly"\n,,,,,,\nUDP,Any,,10.1.0.0/16,"53, 123",Drop,\n',
        "2;udp;*;*;10.1.0.0/16;53,123;deny\n1;tcp;10.0.0.*;*;*;80:89;permit\n",
        "Action  Source Address  Dest  Dest Port  Proto\naccept 10.0.0.* any 80-89 tcp\n"
        "deny any 10.1.*.* 53,123 17 # no\n",
        "$ cat rules\ntcp\t10.0.0.*\t\tany\tany\t80-89\taccept\nudp, any any; 10.1.0.0/16 \"53 123\" deny\n",
        "| # | proto | src | dst | dport | action |\n|---|---|\n| 1 | tcp | 10.0.0.* | * | 80-89 | accept |\n"
        "| 2 | udp | * | 10.1.0.0/16 | 53, 123 | deny |\n",
        "# protocol src_ip src_port dst_ip dst_port action\n" + PLAIN,
    ],
)  # fmt: skip
def test_spellings_of_one_table_agree(text):
    assert meaning(text) == meaning(PLAIN)


def test_a_port_implies_a_protocol_that_has_ports():
    rules = read("any any any any 80 deny\ndefault accept", "table")
    assert [verdict(rules, protocol=name, dst_port=80) for name in ("tcp", "udp", "icmp")] == [False, False, True]


def test_any_holds_ipv6_and_an_ipv4_prefix_does_not():
    rules = read("tcp 0.0.0.0/0 any any any deny\ntcp any any any >1023 accept", "table")
    assert verdict(rules, src_ip="2001:db8::1", dst_port=1024)
    assert not verdict(rules, dst_port=1024)
    assert rules.packets != read("tcp 2001:db8::/32 any any any deny", "table").packets


def test_an_unknown_column_may_restrict_the_rule():
    rules = read("src,dst,interface,action\nany,any,eth0,accept", "table")
    assert verdict(rules) is None
    assert "interface" in rules.remarks[0].reason


def test_all_errors_have_their_place():
    with pytest.raises(BadInput) as error:
        read(PLAIN + "tcp 10.0.0.256 any any 80 deny\n4 tcp any any any 9-8 deny\ntcp any any\n"
             "tcp any any any 1 acept\ntcp any any any 1 deny now", "table")  # fmt: skip
    assert [problem.span[1:3] for problem in error.value.problems] == [(3, 5), (4, 19), (5, 0), (6, 19), (7, 24)]


def test_a_spreadsheet_error_is_no_comment_and_a_point_zero_is_a_whole_number():
    assert verdict(read("```\n1.0,tcp,any,,any,80.0,accept\n```", "table"))
    with pytest.raises(BadInput, match="#REF! is not a rule number"):
        read("1,tcp,any,any,any,80,deny\n#REF!,tcp,any,any,any,81,deny", "table")
