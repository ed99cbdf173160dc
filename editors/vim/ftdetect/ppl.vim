autocmd BufRead,BufNewFile *.ppl set filetype=ppl
autocmd BufRead,BufNewFile *.iptables,rules.v4,rules.v6 set filetype=iptables
autocmd BufRead,BufNewFile *.nft,nftables.conf set filetype=nftables
autocmd BufRead,BufNewFile *.flows set filetype=openflow
autocmd BufRead,BufNewFile *.routes set filetype=iproute
