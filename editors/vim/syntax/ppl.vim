if exists("b:current_syntax")
  finish
endif

syntax case ignore
syntax iskeyword @,48-57,_,-

syntax keyword pplKeyword addresses af ag assert at ax balancer chain checkpoint class default define destination ef
syntax keyword pplKeyword eg ex firewall flows for from group host in include link middlebox nat node out overrides
syntax keyword pplKeyword path policy_maker port ports required routes sequence service slice source switch to
syntax keyword pplKeyword topology traffic tunnel u user value zone
syntax keyword pplAction allow avoid bandwidth delay deny hopcount jitter permit priority reachable replies survive
syntax keyword pplAction waypoint
syntax keyword pplField arp_op arp_sha arp_spa arp_tha arp_tpa ct_mark day destination_ip destinationip
syntax keyword pplField destinationport dl_dst dl_src dl_type dl_vlan dscp dst_ip dst_ip6 dst_port dst_type ecn
syntax keyword pplField encrypted eth_dst eth_src eth_type flow_label fragment icmp_code icmp_type icmpv4_code
syntax keyword pplField icmpv4_type icmpv6_code icmpv6_type in_iface in_port inner1_dst_ip inner1_dst_ip6
syntax keyword pplField inner1_encrypted inner1_eth_type inner1_protocol inner1_src_ip inner1_src_ip6
syntax keyword pplField inner2_dst_ip inner2_dst_ip6 inner2_encrypted inner2_eth_type inner2_protocol
syntax keyword pplField inner2_src_ip inner2_src_ip6 inner3_dst_ip inner3_dst_ip6 inner3_encrypted inner3_eth_type
syntax keyword pplField inner3_protocol inner3_src_ip inner3_src_ip6 ip_dscp ip_dst ip_proto ip_src ipv6_dst
syntax keyword pplField ipv6_src length mark mpls mpls_2 mpls_3 mpls_depth nd_sll nd_target nd_tll nw_dst nw_proto
syntax keyword pplField nw_src nw_ttl out_iface pkt_mark proto protocol reply sctp_dst sctp_src source_ip sourceip
syntax keyword pplField sourceport src_ip src_ip6 src_port src_type state tcp_dst tcp_flags tcp_src time tp_dst
syntax keyword pplField tp_src ttl tun_dst tun_id tun_metadata0 tun_src tunnel_depth udp_dst udp_src vlan vlan_tci
syntax keyword pplField vlan_tci_2 vlan_vid
syntax match pplNumber "\<\d\%(\w\|\.\*\|[.:]\|/\d\)*"
syntax match pplOperator ":=\|->\|&&\|||\|[!=<>]=\?"
syntax match pplString '"[^"]*"'
syntax match pplComment "\%(//\|#\).*"
syntax region pplComment start="/\*" end="\*/"

highlight default link pplKeyword Keyword
highlight default link pplAction Function
highlight default link pplField Identifier
highlight default link pplNumber Number
highlight default link pplOperator Operator
highlight default link pplString String
highlight default link pplComment Comment

let b:current_syntax = "ppl"
