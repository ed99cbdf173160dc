from random import Random

import pytest

from tests.conflicts.documents import random_text
from tests.emit.test_emit import assert_agrees
from tests.iptables.generate import random_rules
from tests.ovs.networks import random_network

KINDS = {
    "policies": random_text,
    "reservations": lambda seed: random_text(seed, bandwidth=True),
    "switches": lambda seed: random_network(Random(seed)).ppl(),
    "iptables": lambda seed: random_rules(Random(seed), 4),
}


@pytest.mark.parametrize("kind", KINDS)
def test_picosat_agrees(kind, tmp_path):
    for seed in range(3):
        (path := tmp_path / f"{seed}.txt").write_text(KINDS[kind](seed))
        assert_agrees(path, tmp_path / str(seed), ["dimacs"])
