"""Reports built by hand, so that the wording of the checks does not reach these tests."""

import random

from ppl_compiler.model.findings import Finding, Hop, Subject, Unchecked, Witness
from ppl_compiler.model.report import FileReport, Report
from ppl_compiler.model.source import Problem, Source, Span
from ppl_compiler.model.topology import Link, Node, Place, Topology

POLICIES = Source(
    "campus.ppl",
    """\
define firewall campus from "campus.txt";
reach  it  {<A,*,C>}   {*}  {*}  {permit}
no_s2  it  {<*,s2,*>}  {*}  {*}  {deny}
no_s4  it  {<*,s4,*>}  {*}
           {*}         {deny}
guests it  {*}  {group == guests}  {*}  {deny}
""",
)
RULES = Source(
    "campus.txt",
    """\
tcp 10.0.1.12 any 10.0.3.12 any deny
tcp any any any any accept
tcp any any any 22 deny
tcp any any any 23 deny
""",
)
FLOWS = Source(
    "s1.flows",
    """\
priority=9,ip,nw_dst=10.0.2.12 actions=mod_nw_dst:10.0.3.12,output:2
priority=5,ip actions=output:2
""",
)
SENT = {"src_ip": "10.0.1.12", "dst_ip": "10.0.2.12", "protocol": "tcp", "src_port": 49152, "dst_port": 80}
REWRITTEN = SENT | {"dst_ip": "10.0.3.12", "ttl": 63}


def topology(links, hosts=""):
    span, names = Span(POLICIES, 1), dict.fromkeys(name for link in links for name in link)
    nodes = {name: Node(name, span, "host" if name in list(hosts) else "node") for name in names}
    return Topology(nodes, [Link(Place(a), Place(b), span) for a, b in links])


def hop(node, in_port, header, line):
    return Hop(node, in_port, "2", header, (Subject(f"{node}:{line}", Span(FLOWS, line)),))


def shadowed(line):
    subjects = Subject(f"campus:{line}", Span(RULES, line), "is dead"), Subject("campus:2", Span(RULES, 2), "decides")
    return Finding("shadowed-rule", f"campus:{line} never denies", subjects, cause="campus:2 accepts all TCP")


CONFLICT = Finding(
    "policy-conflict",
    "reach needs a route that no_s2 and no_s4 close",
    (
        Subject("reach", Span(POLICIES, 2, 1, 5), "demands a route from A to C"),
        Subject("no_s2", Span(POLICIES, 3), "closes the route through s2"),
        Subject("no_s4", Span(POLICIES, 4, last_line=5), "closes the route through s4"),
    ),
    Witness(SENT),
    "narrow or remove one of them",
    {"ends": ("A", "C"), "cut_nodes": ("s2",), "cut_links": ("s4 -- s3",)},
)
LOOP = Finding(
    "loop",
    "packets circle through s1, s2, s3 and s4",
    (Subject("s1:2", Span(FLOWS, 2)),),
    Witness(SENT, tuple(hop(node, "3", SENT, 2) for node in ("s1", "s2", "s3", "s4", "s1")), "s1:3"),
    details={"destinations": tuple(f"10.{2 * n}.0.0/16" for n in range(10))},
)
BYPASS = Finding(
    "bypass",
    "A reaches C although campus rule 1 denies it",
    (Subject("campus:1", Span(RULES, 1), "denies this flow"), Subject("s1:1", Span(FLOWS, 1), "hides it")),
    Witness(
        SENT,
        (hop("s1", "1", REWRITTEN, 1), hop("s2", "1", REWRITTEN, 2), hop("s3", "1", REWRITTEN, 2)),
        "A",
        "C",
        ("-m limit matches",),
    ),
    "drop the flow before it is rewritten",
)
NOTE = Finding("removable-rule", "campus:2 is not needed", (Subject("campus:2", Span(RULES, 2)),))
REPORT = Report(
    (
        FileReport(
            "campus.ppl",
            (CONFLICT, LOOP, BYPASS, shadowed(3), shadowed(4), NOTE),
            (
                Unchecked(Subject("guests", Span(POLICIES, 6)), "no traffic is tied to guests", undecided=True),
                Unchecked(Subject("campus:2", Span(RULES, 2)), "-m limit is not modelled"),
            ),
            ("stopped after 1000 conflicts",),
            ("reach",),
            topology=topology(
                [("A", "s1"), ("s1", "s2"), ("s2", "s3"), ("s3", "s4"), ("s4", "s1"), ("s3", "C"), ("s2", "B")], "ABC"
            ),
            ignored=1,
            baselined=2,
        ),
    )
)

AWKWARD = "</script><b id=x>&amp; ]]> [a](1) {0} $title 100% 'q\" \x1b[31m\x00\x9b\u202e\u2028\n::error::x,y é"


def awkward_report():
    """Markup and control characters in every place that a user's text can reach."""
    span = Span(Source(AWKWARD, AWKWARD), 1, 3, 2)
    subject = Subject(AWKWARD, span, AWKWARD)
    hops = (Hop(AWKWARD, AWKWARD, AWKWARD, {"dst_ip": AWKWARD}, (subject,)),)
    witness = Witness({"in_iface": AWKWARD}, hops, AWKWARD, AWKWARD, (AWKWARD,))
    finding = Finding("loop", AWKWARD, (subject, subject), witness, AWKWARD, {"destinations": (AWKWARD,)}, AWKWARD)
    unchecked = Unchecked(subject, AWKWARD, True), Unchecked(subject, AWKWARD)
    file = FileReport(AWKWARD, (finding,) * 2, unchecked, (AWKWARD,), (AWKWARD,), topology=topology([(AWKWARD, "b")]))
    return Report((file,), (Problem(span, AWKWARD, AWKWARD),))


def large_report(nodes=300, findings=5000):
    rng = random.Random(1)
    links = [(f"n{n}", f"n{(n + step) % nodes}") for n in range(nodes) for step in (1, *rng.sample(range(2, 12), 2))]

    def loop(number):
        hops = tuple(hop(f"n{(number + step) % nodes}", "1", SENT, 2) for step in (0, 1, 2, 3, 0))
        return LOOP._replace(message=f"circle number {number}.", witness=Witness(SENT, hops))

    return Report((FileReport("large.ppl", tuple(map(loop, range(findings))), topology=topology(links)),))
