"""AWS network ACLs and security groups."""

SIGNATURE = r'"(?:NetworkAcls|NetworkAclId|SecurityGroups|IpPermissions|SecurityGroupRules|SecurityGroupRuleId)"\s*:'
