CLEAN = "tcp any any any 22 accept\n"
SHADOWED = CLEAN + "tcp 10.0.0.0/8 any any 22 deny\n"
REDUNDANT = CLEAN + "tcp 10.0.0.0/8 any any 22 accept\n"
BINDS = 'define firewall campus from "{}";\n'
CONFLICT = """\
define node a, b;
define link <a, b>;
want me {<a,*,b>} {*} {*} {permit}
stop me {<*,b,*>} {*} {*} {deny}
"""
UNCHECKED = """\
define class kind {video, voice};
define firewall campus {
  tcp any any any 22 accept
};
films me {*} {kind == video} {*} {deny}
"""
BYPASS = """\
define host guest 10.1.0.5 at edge:1;
define host web 10.2.0.8 at core:3;
define host payroll 10.3.0.9 at vault:2;
define link <edge:2, core:1>;
define link <core:2, vault:1>;
define firewall office {
  any 10.1.0.0/16 any 10.3.0.0/16 any deny
  default accept
};
define flows edge {
  priority=10,ip,nw_dst=10.2.0.8 actions=output:2
};
define flows core {
  priority=20,tcp,nw_dst=10.2.0.8 actions=mod_nw_dst:10.3.0.9,output:2
  priority=10,ip,nw_dst=10.2.0.0/16 actions=output:3
};
define flows vault {
  priority=10,ip,nw_dst=10.3.0.9 actions=output:2
};
"""
