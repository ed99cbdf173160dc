"""The XML of VEREFOO, which places and configures firewalls."""

SIGNATURE = r"\A\s*+(?:(?:<\?[^>]*+>|<!--(?s:.*?)-->|<!DOCTYPE[^>\[]*+(?:\[[^\]]*+\]\s*+)?>)\s*+)*+<(?:\w+:)?NFV\b"
