import json
import random

import pytest

from ppl_compiler.checks.rules import check
from ppl_compiler.model.settings import Settings
from tests.netfilter.kernel import Kernel, assert_agrees, random_packet
from tests.nftables.generate import random_rules
from tests.nftables.support import read

pytestmark = pytest.mark.devices
SEEDS, PACKETS = 40, 260
DEAD = frozenset({"shadowed-rule", "redundant-rule", "unmatchable-rule"})


@pytest.fixture(scope="module")
def kernel():
    with Kernel() as kernel:
        yield kernel


def packets(rng, count):
    return [random_packet(rng, rng.choice((4, 6))) for _ in range(count)]


def test_the_model_agrees_with_the_kernel(kernel):
    verdicts = []
    for seed in range(SEEDS):
        rng = random.Random(seed)
        text = random_rules(rng)
        kernel.run("nft", "-f", "-", input=text)
        verdicts += assert_agrees(kernel, read(text), packets(rng, PACKETS))
    assert len(verdicts) >= 10_000
    assert 0.2 < sum(verdicts) / len(verdicts) < 0.8


@pytest.mark.parametrize("way", ["INPUT", "OUTPUT"])
def test_the_hosts_own_traffic_agrees_with_the_kernel(way):
    verdicts = []
    with Kernel(way) as kernel:
        for seed in range(12):
            rng = random.Random(seed)
            text = random_rules(rng, way)
            kernel.run("nft", "-f", "-", input=text)
            verdicts += assert_agrees(kernel, read(text), packets(rng, PACKETS))
    assert 0.2 < sum(verdicts) / len(verdicts) < 0.8


@pytest.mark.parametrize("options", ["-a", "-n", "-j", "-jn"])
def test_listings_agree_with_the_kernel(kernel, options):
    for seed in range(100, 112):
        rng = random.Random(seed)
        kernel.run("nft", "-f", "-", input=random_rules(rng))
        assert_agrees(kernel, read(kernel.run("nft", options, "list", "ruleset")), packets(rng, 100))


def test_no_dead_rule_is_hit(kernel):
    dead_in_all = 0
    for seed in range(200, 220):
        rng = random.Random(seed)
        lines = random_rules(rng).split("\n")
        results = check(read("\n".join(lines)), Settings(DEAD))
        dead = {result.subjects[0].span.line for result in results if getattr(result, "code", None) in DEAD}
        for number in dead:
            lines[number - 1] = counted(lines[number - 1])
        kernel.run("nft", "-f", "-", input="\n".join(lines))
        for packet in packets(rng, 500):
            kernel.send(packet)
        listed = [
            item["rule"]
            for item in json.loads(kernel.run("nft", "-j", "list", "ruleset"))["nftables"]
            if "rule" in item
        ]
        counters = [
            [part["counter"] for part in rule["expr"] if "counter" in part][-1] for rule in listed if "comment" in rule
        ]
        assert [counter["packets"] for counter in counters] == [0] * len(dead), (
            f"seed {seed}: {[lines[n - 1] for n in dead]}"
        )
        dead_in_all += len(dead)
    assert dead_in_all > 20


def counted(rule):
    """The rule with a counter after its last match, and a comment to find it by."""
    if " vmap " in rule:
        matches, entries = rule.split(" vmap ")
        keys = ", ".join(entry.split(" : ")[0] for entry in entries.strip("{ }").split(", "))
        return f"{matches} {{ {keys} }} counter comment dead"
    words = rule.split()
    end = next(
        (
            i
            for i, word in enumerate(words)
            if word in ("accept", "drop", "return", "continue", "jump", "goto", "dnat", "snat")
        ),
        len(words),
    )
    implied = {"ip": "meta nfproto ipv4", "ip6": "meta nfproto ipv6"}.get("".join(words[end + 1 : end + 2]), "")
    implied += " tcp dport { 22, 8080 }" * ("map" in words[end:])
    return " ".join([*words[:end], implied, "counter", *words[end:], "comment dead"])
