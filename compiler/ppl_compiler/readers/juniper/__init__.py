"""Juniper firewall filters."""

SIGNATURE = (
    r"\n[ \t]*+(?:replace: *)?(?:firewall\s*\{|(?:\S+# )?set\s+(?:(?:groups|logical-systems) \S+ )?firewall\s"
    r"|(?:filter\s+\S+\s*\{\s*(?:[\w-]+;\s*)*)?term\s+\S+\s*\{)"
)
