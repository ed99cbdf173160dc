"""iptables and ip6tables."""

SIGNATURE = r"^\*(?:filter|nat|mangle|raw|security)\s*$|^(?:(?:sudo )?\S*ip6?tables )?-[APN] \w|^Chain \S+ \("
