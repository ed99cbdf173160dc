"""Matches that are not modelled. One that nftables has too gets the same words there, so that `diff` can pair them."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache

from ppl_compiler.model.source import BadValue
from ppl_compiler.readers.iptables.literals import keyword, number, unquote
from ppl_compiler.readers.netfilter import matches
from ppl_solvers.formula import Formula, Maybe, negate

Given = tuple[tuple[bool, str, str], ...]
"""Each option: whether it is negated, its name as written, and its values."""
_KEYS = {"srcip": "saddr", "dstip": "daddr", "srcport": "sport", "dstport": "dport"}


@lru_cache(maxsize=1024)
def unmodelled(module: str, given: Given, version: int) -> Formula:
    options = {name.lstrip("-").removeprefix(f"{module}-"): unquote(text) for _, name, text in given}
    if not any(negated for negated, _, _ in given):
        with suppress(BadValue):
            if paired := _paired(module, options, 32 if version == 4 else 128):
                return paired
    words = (f"{'! ' * negated}{name} {text}".strip() for negated, name, text in given)
    return Maybe(" ".join([f"-m {module}" * bool(module), *words]).strip())


def limit(rate: str, burst: str) -> Maybe:
    count, slash, unit = rate.partition("/")
    unit = keyword(unit, matches.SECONDS, "a unit of time") if slash else "second"
    return matches.limit(number(count, 2**32, "rate"), unit, number(burst, 1_000_000, "burst"))


def _paired(module: str, options: Mapping[str, str], bits: int) -> Formula | None:
    def key(name: str, mask: str) -> str:
        return matches.key(name, bits - number(options.get(mask, str(bits)), bits))

    def only(*names: str) -> bool:
        return all(name in names or name.startswith("htable-") for name in options)

    bound = options.get("above") or options.get("upto") or options.get("hashlimit", "")
    match module:
        case "hashlimit" if only("above", "upto", "hashlimit", "burst", "mode", "name", "srcmask", "dstmask"):
            modes = [keyword(mode, _KEYS, "a mode") for mode in options.get("mode", "").split(",") if mode]
            keys = [key(_KEYS[mode], f"{mode[:3]}mask" if mode.endswith("ip") else "") for mode in modes]
            under = matches.for_each(limit(bound, options.get("burst", "5")), keys, options.get("name", ""))
        case "connlimit" if only("above", "upto", "mask", "saddr", "daddr"):
            side = "daddr" if "daddr" in options else "saddr"
            under = matches.for_each(matches.connections(number(bound, 2**32)), [key(side, "mask")])
        case "quota" if only("quota"):
            return Maybe(f"quota {options.get('quota')} bytes")
        case "statistic" if options.get("mode") == "nth":
            return Maybe(f"numgen inc mod {options.get('every')} {options.get('packet', 0)}")
        case "rpfilter" if only("invert"):
            return matches.NO_WAY_BACK if options else negate(matches.NO_WAY_BACK)
        case _:
            return None
    return negate(under) if "above" in options else under
