import random

import pytest

from ppl_compiler.model.evaluate import Box, evaluate
from ppl_compiler.model.fields import IN_PORT
from tests.openflow.switches import read
from tests.ovs.harness import OpenVSwitch, observed
from tests.ovs.networks import PORTS, Style, random_packet, random_switch


@pytest.mark.devices
def test_random_pipelines_and_their_dumps_agree_with_open_vswitch():
    delivered = 0
    with OpenVSwitch() as ovs:
        ovs.build([("s1", port) for port in PORTS])
        for seed in range(60):
            rng = random.Random(seed)
            style = Style(sets=seed % 2 == 0, tree=True)
            text = random_switch(rng, style)
            ovs.load("s1", text, style.version)
            groups = ovs.ofctl("dump-groups", "s1")
            dumps = ovs.ofctl("dump-flows", "s1", version=style.version), ovs.appctl("bridge/dump-flows", "s1")
            boxes = [Box(read(t).lists["main"], tuple(map(str, PORTS))) for t in (text, *(d + groups for d in dumps))]
            for _ in range(40):
                port, packet = rng.choice(PORTS), random_packet(rng)
                real = ovs.trace("s1", port, packet)
                for box in boxes:
                    (copies,) = evaluate(box, {**packet, IN_PORT: port})
                    ours = sorted(("s1", c.port, observed(c.packet)) for c in copies if c.outcome == "delivered")
                    assert ours == real.deliveries, f"seed {seed}\n{real.text}"
                delivered += len(real.deliveries)
    assert delivered > 1000
