"""Netfilter's meaning, which the readers of iptables and of nftables share."""
