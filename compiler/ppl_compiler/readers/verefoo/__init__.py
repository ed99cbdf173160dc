"""The XML of VEREFOO, which places and configures firewalls."""

SIGNATURE = (
    r"\n(?<=\A\n)\s*+(?:(?:<\?[^>]*+>|<!--(?s:.*?)-->|<!DOCTYPE[^>\[]*+(?:\[[^\]]*+\]\s*+)?>)\s*+)*+<(?:\w+:)?NFV\b"
)
