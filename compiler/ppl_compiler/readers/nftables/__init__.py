"""nftables, as text and as JSON."""

SIGNATURE = r"^[ \t]*(?:table\s+\w+[^\n=]*\{|flush ruleset|add (?:table|chain|rule) )|\"nftables\"\s*:"
