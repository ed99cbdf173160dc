import os
from random import Random

import pytest

from tests.audit.domains import AGREED, random_split, verdicts

SEEDS = range(int(os.environ.get("AUDIT_SEEDS", 12)))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_verdict_is_that_of_the_whole_network_and_other_traffic_leaves_no_mark(domains, seed):
    split, other = (random_split(Random(seed), Random(noise)) for noise in (seed + 1000, seed + 2000))
    domains.ask(split.origin)
    body = domains.respond(other.foreign, AGREED)
    assert domains.respond(split.foreign, AGREED) == body
    assert not [word for word in ("172.", "secret", "vault", "foreign.ppl", '"9"') if word in body]
    expected = verdicts(domains.check(split.whole, select=["policy-violation", "spoofable-policy"]))
    assert verdicts(domains.verify()) == expected
