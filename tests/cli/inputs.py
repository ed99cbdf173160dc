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
