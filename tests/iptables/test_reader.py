import pytest

from ppl_compiler import check
from ppl_compiler.model import fields as f
from ppl_compiler.model.evaluate import judge
from ppl_compiler.model.packets import read_packet, show_packet
from ppl_compiler.model.source import BadInput, Source
from ppl_compiler.readers import read as read_source
from tests.iptables.support import exits, meaning, outcomes, read

BOTH = {"delivered", "dropped"}
SAVE = """*filter
:INPUT DROP [0:0]
:FORWARD ACCEPT [0:0]
:OUTPUT ACCEPT [0:0]
:web - [0:0]
[3:180] -A INPUT ! -s 10.0.0.0/8 -i eth0 -p tcp -m multiport --dports 80,443 -m comment --comment "a \\" b" -j web
[0:0] -A INPUT -p icmp -m icmp --icmp-type 3/4 -j ACCEPT
[0:0] -A web -p tcp -m tcp --dport 80 -m state --state NEW -j ACCEPT
COMMIT
"""
RULES = """-P INPUT DROP
-P FORWARD ACCEPT
-P OUTPUT ACCEPT
-N web
-A INPUT --src ! 10/8 --in-int eth0 --proto TCP --match multiport --dport http,https --jump web
--append INPUT -p 1 --icmp-type fragmentation-needed -jACCEPT
-A web -p tcp --destination-port=80 -m conntrack --ctstate new -j ACCEPT
"""
LISTING = """root@gw:~# iptables -nvL
Chain INPUT (policy DROP 0 packets, 0 bytes)
 pkts bytes target     prot opt in     out     source               destination
  12K  180M web        tcp  --  eth0   *      !10.0.0.0/8           0.0.0.0/0            multiport dports 80,443 /* x */
    0     0 ACCEPT     1    --  *      *       0.0.0.0/0            0.0.0.0/0            icmptype 3 code 4

Chain FORWARD (policy ACCEPT 0 packets, 0 bytes)
 pkts bytes target     prot opt in     out     source               destination

Chain OUTPUT (policy ACCEPT 0 packets, 0 bytes)
 pkts bytes target     prot opt in     out     source               destination

Chain web (1 references)
 pkts bytes target     prot opt in     out     source               destination
    0     0 ACCEPT     tcp  --  *      *       0.0.0.0/0            0.0.0.0/0            tcp dpt:80 state NEW
root@gw:~#
"""
SCRIPT = """#!/bin/sh
set -e
IPT="$(which iptables) -w"; export LAN='10.0.0.0/8'
[ "$(id -u)" = 0 ] || exit 1
if [ -e /proc/x ]; then echo 1 > /proc/x; fi
$IPT -F && $IPT -X 2>/dev/null
for chain in FORWARD OUTPUT; do
    $IPT -P $chain ACCEPT
done
sudo /sbin/iptables -P INPUT DROP  # the default
iptables -N old || true
iptables -C INPUT -j DROP || iptables -A INPUT -p icmp --icmp-type 3/4 -j ACCEPT
$IPT -I INPUT ! -s ${LAN} -i eth0 -p tcp \\
    -m multiport --dports 80,443 -m comment --comment 'it; #1' -j old
iptables -C INPUT -p icmp --icmp-type 3/4 -j ACCEPT || iptables -A INPUT -j DROP
iptables -E old web
iptables -A web -s 1.1.1.1,2.2.2.2 -j DROP
iptables -D web -j DROP -s 2.2.2.2/32
iptables -R web 1 -p tcp --dport 80 -m state --state NEW -j ACCEPT
iptables -nvL
exit 0
iptables -F
"""


@pytest.mark.parametrize("text", [SAVE, RULES, LISTING, SCRIPT], ids=["save", "rules", "listing", "script"])
@pytest.mark.parametrize(
    "change",
    [
        str,
        lambda text: text.replace("\n", " \r\n"),
        lambda text: text.replace(" ", "\t"),
        lambda text: text.replace(" ", "\xa0").replace("DROP", "\x1b[31mDROP\x1b[0m"),
        lambda text: "Rules of the gateway\n\n" + text,
        lambda text: "".join("  " + line for line in text.splitlines(keepends=True)),
    ],
)
def test_every_spelling_means_the_same(text, change):
    assert meaning(read(change(text), format=None)) == meaning(read(SAVE))


@pytest.mark.parametrize(
    ("text", "place", "cause"),
    [
        ("-A INPUT -p all --dport 22", "1:17", "put -p tcp"),
        ("-A INPUT -p udp -m tcp --dport 22", "1:1", "does not fit"),
        ("-A INPUT -p tcp --dport 90:80", "1:25", "backwards"),
        ("-A INPUT -p tcp --dport 22\n-A INPUT -p tcp --dport 70000", "2:25", "too large"),
        ("-A INPUT -p tcp --dport 22,23", "1:25", "multiport"),
        ("-A INPUT -p tcp --dport", "1:17", "needs a value"),
        ("-A INPUT -p tpc", "1:1", "tcp"),
        ("-A INPUT -s 10.0.0.300", "1:13", "too large"),
        ("-A INPUT -s 10.0.0.1/33", "1:13", "too large"),
        ("-A INPUT -s 10.0.0.1 -s 10.0.0.2", "1:22", "twice"),
        ("-A INPUT -s 10.0.0.1 -d ::1", "1:25", "IPv6"),
        ("-A INPUT -m state --state NWE", "1:27", "not a connection state"),
        ("-A INPUT -m state -j ACCEPT", "1:1", "needs an option"),
        ("-A INPUT -j ACEPT", "1:1", "ACCEPT"),
        ("-A INPUT -j DROP now", "1:18", "unexpected now"),
        ('-A INPUT -m comment --comment "open', "1:31", "unexpected"),
        ("-A INPUT -j REJECT --reject-with bogus", "1:1", "bogus"),
        ("-A INPUT -p udp -j REJECT --reject-with tcp-reset", "1:1", "-p tcp"),
        ("-A INPUT -o eth0", "1:1", "cannot be used in INPUT"),
        ("iptables -A INPUT -j DNAT --to 10.0.0.1", "1:1", "-t nat"),
        ("iptables -A INPUT -p tcp --dport x:1:2 -i ''", "1:1", "interface"),
        ("iptables -t nat -A PREROUTING -j DNAT --to 10.0.0.1:80", "1:1", "-p tcp"),
        ("iptables -I INPUT 2 -j DROP", "1:1", "no place 2"),
        ("-N a\n-A a -j a", "2:1", "circle"),
        ("*filter\n-A INPUT -j DROP\n", "1:1", "cut short"),
        ("*filter\n-A INPUT -j gone\nCOMMIT", "2:1", "no chain gone"),
        ("*filter\nnonsense\nCOMMIT", "2:1", "unexpected nonsense"),
        ("Chain INPUT (policy DROP)\ntarget prot opt source destination", "2:1", "-v"),
        (LISTING.split("\nChain web")[0], "4:1", "cut short"),
        ("iptables -A INPUT -s $ADMIN -j ACCEPT", "1:1", "$ADMIN"),
        ("if true; then\n iptables -A INPUT -j DROP\nfi", "2:1", "condition"),
        ("test -e x && (\n echo\n iptables -A INPUT -j DROP\n)", "3:1", "condition"),
        ("f() {\n iptables -A INPUT -j DROP\n}\ntest -e x && f", "2:1", "condition"),
        ("f() {\n test -e x && return\n iptables -A INPUT -j DROP\n}\nf", "3:1", "condition"),
        ("iptables -F\nf() { f; }\nf", "2:1", "limit"),
        (". ./settings\niptables -A INPUT -i ${WAN:-eth0}", "2:1", "WAN"),
        ("A=1.1.1.1\ntest -e x && A=2.2.2.2\niptables -A INPUT -s $A", "3:1", "$A"),
        ("for a in $(cat list); do iptables -A INPUT -j DROP; done", "1:1", "loop"),
        ("".join(f"-N c{n}\n-A c{n} -j c{n + 1}\n" for n in range(70)) + "-N c70", "12:1", "limit"),
    ],
)
def test_bad_input_names_its_place_and_cause(text, place, cause):
    with pytest.raises(BadInput) as caught:
        read(text)
    assert str(caught.value).startswith(f"rules:{place}:") and cause in str(caught.value)


@pytest.mark.parametrize(
    ("rule", "expected", "reason"),
    [
        ("-m recent --rcheck --name x -j DROP", BOTH, "-m recent"),
        ("-m limit --limit 180/h -j DROP", BOTH, "limit rate 3/minute burst 5"),
        ("-m mac --mac-source XX:XX:XX:XX:XX:XX -j DROP", BOTH, "XX:XX"),
        ("-s x.x.x.x/32 -j DROP", BOTH, "x.x.x.x"),
        ("-d example.org -j DROP", BOTH, "example.org"),
        ("-p tcp --tcp-option 3 -j DROP", BOTH, "--tcp-option"),
        ("-m set --match-set absent src -j DROP", BOTH, "--ipset"),
        ("-m conntrack --ctstate DNAT -j DROP", BOTH, "dnat"),
        ("-j NFQUEUE --queue-num 1", {"unknown"}, "NFQUEUE"),
        ("-j elsewhere", {"unknown"}, "elsewhere"),
    ],
)
def test_what_is_not_modelled_is_listed(rule, expected, reason):
    rules = read(f"-A FORWARD {rule}")
    [remark] = rules.remarks
    assert outcomes(rules) == expected and remark.subject.id == "FORWARD:1" and reason in remark.reason


def test_passive_targets_decide_nothing():
    rules = read('-A FORWARD -j LOG --log-prefix "-j DROP "\n-A FORWARD -p tcp -j TCPMSS --clamp-mss-to-pmtu')
    assert outcomes(rules) == {"delivered"} and not rules.remarks


def test_a_command_that_is_not_followed_is_listed():
    [remark] = read("iptables -P INPUT DROP\n./more-rules.sh").remarks
    assert remark.subject.span.line == 2


def test_functions_arrays_and_defaults_are_followed():
    rules = read("""WAN=${WAN:-eth0} port=9
PORTS=(22 # ssh
  "80")
cat <<EOF
iptables -A INPUT -j DROP
EOF
function allow {
  local port=$1; shift
  iptables -A INPUT -i "$WAN" -p ${1:-tcp} --dport "$port" -j ACCEPT
  return
  iptables -F
}
each() { for p in "$@"; do allow $p; done; }
never() { iptables -F; }
each "${PORTS[@]}"
allow 53 udp
allow $port""")
    written = [("tcp", 22), ("tcp", 80), ("udp", 53), ("tcp", 9)]
    assert meaning(rules) == meaning(
        read("\n".join(f"-A INPUT -i eth0 -p {p} --dport {n} -j ACCEPT" for p, n in written))
    )
    assert [remark.subject.id for remark in rules.remarks] == ["WAN"]


def test_a_here_document_for_restore_is_read_and_its_variables_are_unknown():
    rules = read("#!/bin/sh\niptables-restore <<EOF\n*filter\n-A INPUT -i $WAN -j DROP\nCOMMIT\nEOF\necho done")
    assert outcomes(rules, "INPUT") == {"delivered", "dropped"}


def test_stock_docker_has_no_dead_rule(tmp_path):
    (tmp_path / "rules").write_text("""-N DOCKER-ISOLATION-STAGE-2
-A FORWARD -i docker0 ! -o docker0 -j DOCKER-ISOLATION-STAGE-2
-A DOCKER-ISOLATION-STAGE-2 -o docker0 -j DROP""")
    assert not check(tmp_path / "rules").findings


def test_one_script_for_both_versions():
    rules = read("iptables -A INPUT -j ACCEPT\nip6tables -A INPUT -s 2001:db8::/32 -j DROP")
    assert [end.rules[0].id for end in exits(rules, "INPUT", src_ip="2001:db8::1")] == ["ip6/INPUT:1"]
    assert outcomes(rules, "INPUT", src_ip="10.0.0.1") == {"delivered"}


def test_redirected_packets_are_local():
    rules = read("iptables -t nat -A PREROUTING -p tcp -j REDIRECT --to-port 3128\niptables -P FORWARD DROP")
    [end] = exits(rules)
    assert (end.outcome, show_packet(end.packet)["dst_port"]) == ("delivered", 3128)
    assert end.rules[0].id == "nat/PREROUTING:1"


def test_later_packets_say_that_their_translation_is_assumed():
    rules = read("iptables -t nat -A PREROUTING -j DNAT --to 10.0.0.1")
    [end] = exits(rules, state="established", dst_ip="0.0.0.9")
    assert end.packet[f.DST_IP] == 9 and end.assumptions


def test_a_set_that_rules_change_is_not_taken_as_fixed():
    text, sets = (
        "-A FORWARD -m set --match-set s src -j DROP\n",
        "create s hash:ip timeout 0\nadd s 10.0.0.1",
    )
    assert outcomes(read(text, sets), src_ip="10.0.0.2") == {"delivered"}
    assert outcomes(read(text + "-A INPUT -j SET --add-set s src", sets), src_ip="10.0.0.2") == BOTH
    assert outcomes(read(text, sets + " timeout 5"), src_ip="10.0.0.1") == BOTH


def test_where_the_copy_of_tee_goes_is_unknown():
    assert outcomes(read("iptables -t mangle -A FORWARD -j TEE --gateway 10.0.0.9")) == {"unknown"}


@pytest.mark.parametrize("target", ["MASQUERADE", "SNAT --to 10.0.0.1"])
def test_a_random_source_port_is_any(target):
    for option, ports in ("", {999}), ("--random-fully", {999, 53}):
        program = read(f"iptables -t nat -A POSTROUTING -j {target} {option}").entries["FORWARD"].program
        ends = judge(program, read_packet({"src_port": 999}), {f.SRC_PORT: [53]})
        assert {end.packet[f.SRC_PORT] for end in ends} == ports


def test_an_option_that_turns_a_set_round_makes_it_unknown():
    rules = read("-A FORWARD -m set --match-set s src --return-nomatch -j DROP", "create s hash:net")
    assert outcomes(rules) == BOTH


def test_the_public_files(shared):
    paths = sorted(shared.glob("data/ip*tables-*/*"))
    for path in paths:
        source = Source.read(path)
        if path.name == "firewalld-centos7.txt":
            with pytest.raises(BadInput, match="without -v"):
                read_source(source)
        else:
            written = sum("-A " in line[:30] or line.lstrip()[:1].isdigit() for line in source.lines if line[:1] != "#")
            assert sum(len(table.rules) for table in read_source(source).tables) == written, path
    assert len(paths) > 20
