"""AWS network ACLs and security groups."""

SIGNATURE = (
    r'"(?:NetworkAcls|NetworkAclId|IpPermissions(?:Egress)?|SecurityGroupRules|SecurityGroupRuleId)"\s*:'
    r'|\n(?<=\A\n)\s*+\{\s*+"SecurityGroups"\s*:'  # further in, it is an instance's list of names
)
