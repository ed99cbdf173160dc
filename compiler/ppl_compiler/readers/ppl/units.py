"""Rates, durations, days and times of day."""

import re

from ppl_compiler.model.source import BadValue, did_you_mean
from ppl_compiler.model.vocabulary import DAYS, MINUTES_PER_DAY
from ppl_compiler.readers.ppl.names import converted
from ppl_compiler.readers.ppl.syntax import Word

_RATES = {
    prefix + unit: 1000**power
    for power, prefix in enumerate(("", "k", "m", "g", "t"))
    for unit in ("bps", "bit", "bit/s")
}
_DURATIONS = {"ns": 1, "us": 10**3, "µs": 10**3, "μs": 10**3, "ms": 10**6, "msec": 10**6, "s": 10**9, "sec": 10**9}
_LONG_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def figure(name: str, number: Word, unit: Word | None = None) -> int:
    """A bandwidth in bits per second, or a delay or jitter in nanoseconds."""
    word = number._replace(text=f"{number.text} {unit.text}") if unit else number
    return converted(word, parse_figure, name)


def parse_figure(text: str, name: str) -> int:
    if name == "bandwidth":
        return _scaled(text, _RATES, name, "40 Mbps; the units are bps, kbps, Mbps, Gbps and Tbps")
    return _scaled(text, _DURATIONS, name, "2 ms; the units are ns, us, ms and s")


def _scaled(text: str, units: dict[str, int], what: str, example: str) -> int:
    match = re.fullmatch(r"([0-9]{1,18})(?:\.([0-9]{1,18}))? ?(.*)", text.lower())
    if match is None or (match[3] not in units and text != "0"):
        raise BadValue(f"{text} is not a {what}", f"write a number and a unit, such as {example}")
    decimals = match[2] or ""
    amount, rest = divmod(int(match[1] + decimals) * units.get(match[3], 1), int(10 ** len(decimals)))
    if rest:
        raise BadValue(f"{text} is finer than 1 {next(iter(units))}", "round it")
    return amount


def parse_day(text: str) -> int:
    for index, day in enumerate(_LONG_DAYS):
        if text.lower() in (day, day[:3]):
            return index
    raise BadValue(f"{text} is not a day", did_you_mean(text, DAYS) or f"write one of {', '.join(DAYS)}")


def parse_time(text: str) -> int:
    """Minutes from midnight. 24:00 is the end of the day."""
    match = re.fullmatch(r"([0-9]{1,2}:|[0-9]{2})([0-5][0-9])", text)
    if match is None or (minutes := int(match[1].rstrip(":")) * 60 + int(match[2])) > MINUTES_PER_DAY:
        raise BadValue(f"{text} is not a time of day", "write one such as 08:00 or 0800")
    return minutes
