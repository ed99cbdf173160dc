"""nftables, as text and as JSON."""

SIGNATURE = (
    r"^[ \t]*+(?:table[ \t]+(?:(?:ip6?|inet|arp|bridge|netdev)[ \t]+[\w$\"]|[\w.-]+[ \t]*\{)|flush[ \t]+ruleset"
    r"|(?:(?:sudo[ \t]+)?(?:\S*/)?nft[ \t]+['\"]?)?"
    r"(?:add|create|insert|flush)[ \t]+(?:table(?![^\n#]*\()|chain|rule|ruleset|element)\b"  # SQL has ( there
    r"|#![ \t]*\S*/nft\b|include[ \t]+\"(?>[^\"\n]*?nft)[^\"\n]*+\")|\"nftables\"\s*:"
)
