"""Flow tables as ovs-ofctl reads and dumps them."""

SIGNATURE = r"\bactions?="
