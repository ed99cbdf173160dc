"""Flow tables and groups as ovs-ofctl reads and dumps them."""

_COMMON = (
    r"\d|output|drop|normal|flood|all\b|in_port|local|controller|mod_|set_|push|pop|strip|dec_|resubmit|goto|group|ct\("
)
SIGNATURE = (
    r"""=(?<=(?<![\w-])actions=)(?![$"'(\[{])"""
    rf"|=(?<=(?<![\w?&-])action=)(?:{_COMMON}|(?<=\w,action=|\d action=))"  # scripts also have a variable `action`
    r"|\n[ \t]*+(?:(?:NX|OFP)ST_(?:FLOW|GROUP_DESC) reply|group_id=\d)"
)
