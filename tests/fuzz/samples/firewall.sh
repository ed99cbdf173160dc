#!/bin/bash
set -euo pipefail
IPT="$(command -v iptables)"
WAN=${WAN_IF:-eth0}
PORTS=(22 80 443)
if [ "$(id -u)" -ne 0 ]; then
  echo "run me as root" >&2
  exit 1
fi
allow() {
  local port=$1
  $IPT -A INPUT -i "$WAN" -p tcp --dport "$port" -j ACCEPT
}
echo 1 > /proc/sys/net/ipv4/ip_forward
$IPT -F; $IPT -t nat -F
$IPT -P INPUT DROP
$IPT -N guard 2>/dev/null || true
for port in "${PORTS[@]}"; do
  allow "$port"
done
$IPT -A INPUT -s 10.0.0.1,10.0.0.2 \
  -j guard
$IPT -A INPUT -i $WAN -p tcp --dport 80 -j DROP
ip6tables -A INPUT -p icmpv6 -j ACCEPT
iptables-save > /etc/iptables/rules.v4
