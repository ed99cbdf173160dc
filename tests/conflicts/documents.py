"""Small documents, written out or at random."""

from itertools import combinations
from random import Random

from ppl_compiler.checks import policies
from ppl_compiler.model.findings import Finding
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.source import Source
from ppl_compiler.readers.ppl.reader import read

DIAMOND = """
define node a, b, c, d;
define link ab <a, b>; define link ac <a, c>; define link bd <b, d>; define link cd <c, d>;
"""
TRAFFIC = (
    *["*"] * 6, "dst_port == 1", "dst_port != 1", "dst_port in 1..2", "dst_port == 2 || day == Mon", "day != Mon",
    "time in 08:00..18:00", "time in 18:00..08:00, dst_port != 2", "src_ip == 10.0.0.1", "dst_ip != 10.0.1.1",
)  # fmt: skip


def parse(text):
    return read(Source("test.ppl", text))


def results(text, **settings):
    return list(policies.check(parse(text), Settings(**settings)))


def findings(text, **settings):
    return [result for result in results(text, **settings) if isinstance(result, Finding)]


def summary(text, **settings):
    return sorted(" ".join([f.code, *(subject.id for subject in f.subjects)]) for f in findings(text, **settings))


def random_text(seed, bandwidth=False, ranks=True):
    random = Random(seed)
    pick = random.choice
    inner = ["a", "b", "c", "d", "m"]
    names = [*inner, "h0", "h1", "h2"]
    pairs = list(combinations(inner, 2))
    links = [*random.sample(pairs, random.randint(4, 6)), pick(pairs), ("h2", pick(names[:6]))]
    lines = [
        pick(["define node a, b, c, d; define middlebox m;", "define node a, b, c; define middlebox d, m;"]),
        f"define host h0 10.0.0.1 at a; define host h1 10.0.1.1 at b; define host h2 at {pick(inner)};",
        f"define zone z {{{', '.join(random.sample(names, 2))}}};",
        "define policy_maker x(1), y(2), w(3);" if ranks and random.random() < 0.5 else "",
    ]
    for index, (one, other) in enumerate(links):
        figures = f"bandwidth {pick([10, 10, 20])} Mbps" if bandwidth and random.random() < 0.8 else ""
        lines.append(f"define link l{index} <{one}, {other}> {figures} delay {pick('123')} ms jitter {pick('12')} ms;")

    def part():
        return pick([*inner, "z", f"l{random.randrange(len(links))}"])

    def pattern(demand):
        source, target = pick([("a", "b"), ("h0", "h1"), ("h0", "b"), ("z", "b"), random.sample([*names, "z"], 2)])
        wide = [part(), part(), part(), "*", f"<*,{pick(inner)},{pick(inner)},*>", f"<!{source},*,{target}>"]
        odd = [f"<{source},*,{pick(inner)},*,{target}>", f"<{source},*>", f"<*,{target}>", f"<{source},!c,{target}>"]
        usual = [f"<{source},*,{target}>"]
        return pick(usual * 16 + odd + wide[2:] if demand else usual * 2 + odd + wide * 2)

    def restriction():
        limits = [f"hopcount := {pick('234')}", f"delay := {pick('356')} ms", f"jitter := {pick('34')} ms"]
        return pick([f"waypoint({part()})", f"waypoint({part()}, {part()})", f"avoid({part()})", *limits])

    count = random.randint(4, 6)
    for index in range(count):
        demand = index < (3 if bandwidth else 1) or random.random() < 0.2
        if demand and bandwidth:
            action = f"bandwidth := {pick([4, 6, 6, 10, 15])} Mbps"
        elif demand:
            action = pick(["permit", "permit", f"permit, {restriction()}", "priority := 1", "priority := 2"])
        else:
            action = pick(["deny", "deny", "deny", "allow", restriction(), restriction(), restriction()])
        paths = ", ".join(dict.fromkeys(pattern(demand) for _ in range(pick([1, 1, 1, 2]))))
        paths = "*" if "*" in paths.split(", ") else paths
        lines.append(f"p{index} {pick('xyw')} {{{paths}}} {{{pick(TRAFFIC)}}} {{*}} {{{action}}}")
    order = random.sample(range(count), count)
    for one, other in random.sample(list(combinations(order, 2)), pick([0, 0, 1, 2, 3])):
        lines.append(f"p{one} overrides p{other};")
    return "\n".join(lines)
