"""Flow tables in the JSON of Floodlight, Ryu, os-ken and ONOS."""

SIGNATURE = r"\"(?:actions|instructions|treatment)\"\s*:"
