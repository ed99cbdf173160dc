"""`diff` pairs a match that is not modelled with the other tool's spelling of it."""

import pytest

from ppl_compiler.api.diff import diff

HASHLIMIT = "-m hashlimit --hashlimit-name a --hashlimit-mode srcip"


@pytest.mark.parametrize(
    ("old", "new", "equal"),
    [
        (f"{HASHLIMIT} --hashlimit-upto 5/s --hashlimit-burst 9",
         "meter a { ip saddr limit rate 5/second burst 9 packets }", True),
        (f"{HASHLIMIT},dstport --hashlimit-above 60/min --hashlimit-srcmask 24",
         "update @a { tcp dport . ip saddr & 255.255.255.0 timeout 30s limit rate over 1/second }", True),
        (f"{HASHLIMIT} --hashlimit-above 5/s", "meter a { ip saddr limit rate over 6/second }", False),
        (f"{HASHLIMIT} --hashlimit-above 5/s", "meter a { ip daddr limit rate over 5/second }", False),
        ("-m connlimit --connlimit-above 3 --connlimit-mask 32 --connlimit-saddr",
         "add @a { ip saddr ct count over 3 }", True),
        ("-m connlimit --connlimit-upto 3", "add @a { ip saddr ct count over 3 }", False),
        ("-m quota --quota 1000", "quota 1000 bytes", True),
        ("-m statistic --mode nth --every 3 --packet 0", "numgen inc mod 3 0", True),
        ("-m rpfilter --invert", "fib saddr . iif oif missing", True),
        ("-m rpfilter", "fib saddr . iif oif != 0", True),
    ],
)  # fmt: skip
def test_both_spellings_are_one_unknown(tmp_path, old, new, equal):
    (tmp_path / "old").write_text(f"-P INPUT ACCEPT\n-A INPUT -p tcp {old} -j DROP")
    (tmp_path / "new").write_text(f"""table ip t {{
        set a {{ typeof ip saddr; flags dynamic; }}
        chain input {{ type filter hook input priority 0; ip protocol tcp {new} drop; }}
    }}""")
    assert (diff(tmp_path / "old", tmp_path / "new").relation == "equal") is equal
