"""The Path-based Policy Language."""

_NAME = r'(?:[\w.@+/-]++|"[^"\n]*+")'
DEFINABLE = (
    "node|middlebox|host|link|ports|topology|zone|path|addresses|service|class|sequence|user|group|policy_maker|value"
    "|traffic|flows|routes|firewall|slice|nat|balancer|tunnel|checkpoint"
)
_STATEMENTS = (
    rf"define\s++(?:{DEFINABLE})\b\s*+[^=\s]",  # nftables has `define name = value`
    r'include\s*+"[^"\n]*+"(?<!\.nft")(?<!\.conf")[ \t]*+;',
    r"default\s++deny\s*+;",
    rf"{_NAME}\s++overrides\s++{_NAME}\s*+[,;]",
    rf"assert\s++{_NAME}\s[^;]{{1,2000}}+;",
    rf"{_NAME}\s++{_NAME}\s*+\{{[^{{}};]{{1,2000}}+\}}\s*+\{{",
)
SIGNATURE = rf"(?:\n|\*/)[ \t]*+(?:{'|'.join(_STATEMENTS)})"
