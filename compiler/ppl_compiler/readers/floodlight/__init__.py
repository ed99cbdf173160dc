"""The rules of the Floodlight firewall, and of Ryu's rest_firewall."""

# Old static flow entries share keys with posted rules, but they have "actions".
_POSTED = r'\{(?![^{}]*"actions")[^{}]*"(?:switchid|src-inport|(?:src|dst)-(?:ip|mac)|nw-proto|dl-type)"\s*:'
SIGNATURE = rf'"(?:ruleid|access_control_list)"\s*:|{_POSTED}'
