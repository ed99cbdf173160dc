"""Two domains with their keys in a folder, and seeded random networks for them."""

from pathlib import Path
from typing import NamedTuple

from ppl_compiler import audit_keygen, audit_request, audit_respond, audit_verify, check

EXAMPLE = Path(__file__).parents[2] / "policies" / "audit"
ORIGIN, FOREIGN = ((EXAMPLE / name).read_text() for name in ("origin.ppl", "foreign.ppl"))


class Domains:
    def __init__(self, folder):
        self.folder = folder
        self.request, self.reply = folder / "request.json", folder / "reply.json"
        (self.a_key, self.a_pub), (self.b_key, self.b_pub) = audit_keygen(folder / "a"), audit_keygen(folder / "b")

    def file(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name

    def ask(self, origin=ORIGIN, **options):
        audit_request(self.file("origin.ppl", origin), key=self.a_key, out=self.request, **options)

    def respond(self, foreign=FOREIGN, agreed="*"):
        """Gives all of the reply but the signature and the request's digest."""
        network = self.file("foreign.ppl", foreign)
        audit_respond(self.request, network, key=self.b_key, trust=self.a_pub, agreed=agreed, out=self.reply)
        return self.reply.read_text().split("\n", 2)[2]

    def verify(self, **options):
        return audit_verify(self.reply, self.folder / "origin.ppl", request=self.request, trust=self.b_pub, **options)

    def audit(self, origin=ORIGIN, foreign=FOREIGN, agreed="*", **options):
        self.ask(origin, **options)
        self.respond(foreign, agreed)
        return self.verify(**options)

    def check(self, whole, **options):
        return check(self.file("whole.ppl", whole), **options)


def verdicts(report):
    """By policy, for those that do not simply hold."""
    found = {item.subject.id: "unchecked" for item in report.unchecked if item.undecided}
    assert not report.limits
    return found | {f.subjects[0].id: f.code for f in report.findings if f.code.endswith(("-violation", "-policy"))}


class Split(NamedTuple):
    own: str
    names: str
    """What the origin declares of the other domain, less the borders."""
    borders: str
    foreign: str
    policies: str

    @property
    def origin(self):
        return "\n".join([self.own, self.names, self.borders, self.policies])

    @property
    def whole(self):
        return "\n".join([self.own, self.borders, self.foreign, self.policies])


HOSTS = {"A": "10.0.1.1", "X": "10.0.2.1", "Y": "10.0.2.2", "Z": "10.0.3.1"}
AGREED = "dst_ip == 10.0.0.0/16"
# Each device's ports, with where they lead. Port 9 of b4 leads to a part that is for other traffic.
_PORTS = {"b1": (1, 2, 3), "b2": (1, 2, 3), "b3": (1, 2, 3, 4), "b4": (1, 2, 3, 4)}
_TOWARDS = {
    "b1": {"A": [1], "X": [2], "Y": [3], "Z": [2, 3]},
    "b2": {"A": [1], "X": [3], "Y": [2], "Z": [2]},
    "b3": {"A": [1, 4], "X": [1, 2], "Y": [3], "Z": [2]},
    "b4": {"A": [1], "X": [1], "Y": [2], "Z": [3]},
}
_WIRING = """
define node b1, b2, b3, b4, vault;
define link <b1:2, b2:1>; define link <b1:3, b3:1>; define link <b2:2, b4:1> delay 2 ms; define link <b3:2, b4:2>;
define host X 10.0.2.1 at b2:3; define host Y 10.0.2.2 at b3:3; define host Z 10.0.3.1 at b4:3;
define ports b1 {1, 2, 3}; define ports b2 {1, 2, 3}; define ports b3 {1, 2, 3, 4}; define ports b4 {1, 2, 3, 4, 9};
define link <b4:9, vault:1>; define host secret 172.16.9.9 at vault:2;
define flows vault { ip actions=output:2 };
"""
_REWRITES = (
    "mod_nw_dst:10.0.2.1", "mod_nw_dst:10.0.3.1", "mod_nw_src:10.0.7.7", "mod_tp_dst:22", "dec_ttl", "mod_vlan_vid:5",
    "load:2->NXM_OF_IP_DST[8..15]", "move:NXM_OF_TCP_DST[]->NXM_OF_TCP_SRC[]",
)  # fmt: skip


def random_split(rng, noise):
    """`noise` makes the entries for other traffic, and nothing else."""
    nat = rng.choice(("", "", "mod_nw_src:10.0.1.200,"))
    own = f"""
define host A 10.0.1.1 at a1:1;
define flows a1 {{
priority=9,ip,nw_dst=10.0.1.0/24 actions=output:1
priority=8,in_port=1,ip,nw_dst=10.0.3.0/24 actions={nat}output:{rng.choice((2, 3))}
priority=7,in_port=1,ip,nw_dst=10.0.0.0/16 actions={nat}output:2
priority=0 actions=drop
}};"""
    devices = [rng.choice((_switch, _switch, _router))(rng, noise, name) for name in _PORTS]
    for name in rng.sample([*_PORTS, "X"], 2):
        rules = [f"tcp any any 172.16.{noise.randrange(9)}.0/24 {noise.randrange(99)} deny"] * noise.randrange(2)
        rules += [f"tcp any any {rng.choice([*HOSTS.values()])} {rng.choice((22, 80))} deny", "default accept"]
        devices.append("define firewall f{0} {{\n{1}\n}} at {0};".format(name, "\n".join(rules)))
    if rng.random() < 0.3:
        devices.append(f"define nat {rng.choice([*_PORTS])} source 10.0.1.0/24 to 10.0.8.0/{rng.choice((24, 30))};")
    names = "define node b1, b2, b3, b4;" + "".join(f"define host {name} {HOSTS[name]};" for name in "XYZ")
    policies = [_policy(rng, number) for number in range(6)]
    borders = "define link <a1:2, b1:1>; define link <a1:3, b3:4>;"
    return Split(own, names, borders, _WIRING + "\n".join(devices), "\n".join(policies))


def _switch(rng, noise, name):
    lines = [f"priority=10,ip,nw_dst={HOSTS[h]} actions=output:{rng.choice(p)}" for h, p in _TOWARDS[name].items()]
    lines += rng.choice(([], ["priority=0 actions=drop"], ["priority=0 actions=drop"]))
    for priority in range(20, 20 + rng.randrange(3)):
        one, other = rng.sample(_PORTS[name][:3], 2)
        match = f"tcp,nw_dst={rng.choice([*HOSTS.values()])},tp_dst={rng.choice((22, 80))}"
        match += rng.choice(("", "", ",nw_src=10.0.8.2", f",in_port={other}"))
        actions = [f"{rng.choice(_REWRITES)},output:{one}"] * 5 + ["drop", "controller", f"group:{priority}"]
        actions.append(f"output:{one},{rng.choice(_REWRITES)},output:{other}")
        lines.append(f"group_id={priority},type=select,bucket=output:{one},bucket=output:{other}")
        lines.append(f"priority={priority},{match} actions={rng.choice(actions)}")
    for priority in noise.sample(range(30, 99), noise.randrange(4)):
        match = noise.choice(("172.16.9.9", "172.16.0.0/12", "172.0.9.0/255.0.255.0"))
        action = noise.choice(("output:9", "dec_ttl,output:2", "mod_nw_src:172.16.1.1,output:1", "drop"))
        flow = f"priority={priority},tcp,nw_dst={match},tp_src={noise.randrange(99)} actions={action}  # secret"
        lines.insert(noise.randrange(len(lines)), flow)
    return "define flows {} {{\n{}\n}};".format(name, "\n".join(lines))


def _router(rng, noise, name):
    lines = [f"{HOSTS[host]}/32 dev {rng.choice(ports)}" for host, ports in _TOWARDS[name].items()]
    lines += [
        f"172.16.{third}.0/24 dev {noise.choice((2, 9))}" for third in noise.sample(range(10), noise.randrange(3))
    ]
    return "define routes {} {{\n{}\n}};".format(name, "\n".join(lines))


def _policy(rng, number):
    """Each has a source port of its own, so that no two conflict."""
    start, end = rng.sample([*HOSTS], 2) if rng.random() < 0.3 else ("A", rng.choice("XYZ"))
    node = rng.choice([*_PORTS])
    action = rng.choice(("permit", "permit", "deny", f"waypoint({node})", f"avoid({node})", "hopcount := 4"))
    action = "delay := 1 ms" if rng.random() < 0.1 else action
    path = f"<{start},*,{end}>" if action == "permit" or rng.random() < 0.7 else f"<{start},*,!{node},{end}>"
    if action != "permit" and rng.random() < 0.3:
        path = path.replace(f"<{start},*", rng.choice(("<*", "<hosts,*", "<!A,*")))
    address = HOSTS[end] if action == "permit" else "10.0.0.0/16"
    traffic = f"dst_ip == {address}, protocol == tcp, src_port == {5000 + number}, dst_port == {rng.choice((22, 80))}"
    return f"p{number} admin {{{path}}} {{{traffic}}} {{*}} {{{action}}};"
