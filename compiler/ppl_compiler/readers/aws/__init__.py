"""AWS network ACLs and security groups."""

SIGNATURE = r"\"(?:NetworkAcls|SecurityGroups)\"\s*:"
