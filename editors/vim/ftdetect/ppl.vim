autocmd BufRead,BufNewFile *.ppl set filetype=ppl
