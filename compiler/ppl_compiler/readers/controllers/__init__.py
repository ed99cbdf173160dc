"""Flow tables in the JSON of Floodlight, Ryu, os-ken and ONOS."""

SIGNATURE = (
    r'"(?:instructions|treatment|selector|criteria|instruction_\w+|(?:group_)?buckets)"\s*:'
    r'|"actions"\s*:(?!\s*"(?:ALLOW|DENY)")|"flows"\s*:\s*\[|\n(?<=\A\n)\s*+\{\s*"\d+"\s*:\s*\[\s*\]\s*\}\s*\Z'
)
