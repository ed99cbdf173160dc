"""Past a limit, a reader refuses and names it."""

import pytest

from ppl_compiler import readers
from ppl_compiler.model.source import BadInput, Source
from ppl_compiler.readers.iptables import script

LONG = "80 " * 40_000
CHAIN = "table ip t {\nchain c {\n%s\n}\n}"
PAST_A_LIMIT = {
    "cisco line": f"access-list 101 permit tcp any any eq {LONG}",
    "juniper line": f"set firewall filter f term t from port [ {LONG}]",
    "juniper braces": "firewall {\n" + "a {\n" * 60,
    "juniper filters": "".join(f"set firewall filter f{n} term t filter f{n + 1}\n" for n in range(30)),
    "aws nesting": '{"SecurityGroups": ' + '["]",' * 200 + "0" + "]" * 200 + "}",
    "table line": f"tcp any any any 80 accept # {LONG}",
    "iptables line": f'-A INPUT -m comment --comment "{LONG}"',
    "iptables loops": "iptables -F\n" + "for a in 1 2 3 4; do\n" * 12 + ":\n" + "done\n" * 12,
    "nftables blocks": CHAIN % ("jump {\n" * 100 + "}\n" * 100),
    "nftables rule": CHAIN % ("tcp dport 22 " * 10_000),
    "openflow line": "priority=1,actions=" + "1," * 600_000,
    "openflow nesting": "priority=1,actions=" + "clone(" * 40 + "1" + ")" * 40,
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_the_limit_is_named(name, monkeypatch):
    monkeypatch.setattr(script, "MAX_COMMANDS", 1000)
    with pytest.raises(BadInput, match=r"^rules:\d+:.*over the limit of"):
        readers.read(Source("rules", PAST_A_LIMIT[name]), name.split()[0])
