"""Flow tables and groups as ovs-ofctl reads and dumps them."""

SIGNATURE = r"(?<![\"\w-])actions?=|^[ \t]*(?:(?:NX|OFP)ST_(?:FLOW|GROUP_DESC) reply|group_id=\d)|add-flow .*actions?="
