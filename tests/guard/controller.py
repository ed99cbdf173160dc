"""An os-ken controller on loopback: `controller.py PORT VERSION`.

For each line of its input, a flow or group in os-ken's ofctl form, it prints the errors that came before the barrier.
"""

import json
import sys
import threading
import time
from queue import Queue

from os_ken import cfg
from os_ken.base.app_manager import AppManager, OSKenApp
from os_ken.controller import ofp_event
from os_ken.controller.handler import MAIN_DISPATCHER, set_ev_cls
from os_ken.lib import ofctl_v1_0, ofctl_v1_3
from os_ken.ofproto import ofproto_v1_0

# os-ken 5.0 looks this up for every error, and so hangs up on any error of OpenFlow 1.0, a switch's own too.
ofproto_v1_0.OFPET_EXPERIMENTER = 0xFFFF
PORT, VERSION = sys.argv[1], int(sys.argv[2])
OFCTL = ofctl_v1_0 if VERSION == 1 else ofctl_v1_3


class Scripted(OSKenApp):
    OFP_VERSIONS = (VERSION,)

    def start(self):
        self.switches, self.heard, self.barriers = {}, [], Queue()
        threading.Thread(target=self.obey, daemon=True).start()
        return super().start()

    @set_ev_cls(ofp_event.EventOFPStateChange, MAIN_DISPATCHER)
    def connected(self, event):
        self.switches[event.datapath.id] = event.datapath

    @set_ev_cls(ofp_event.EventOFPErrorMsg, MAIN_DISPATCHER)
    def error(self, event):
        self.heard.append([event.msg.type, event.msg.code])

    @set_ev_cls(ofp_event.EventOFPFlowRemoved, MAIN_DISPATCHER)
    def removed(self, _):
        self.heard.append("removed")

    @set_ev_cls(ofp_event.EventOFPBarrierReply, MAIN_DISPATCHER)
    def barrier(self, _):
        heard, self.heard = self.heard, []
        self.barriers.put(heard)

    def obey(self):
        for order in map(json.loads, sys.stdin):
            while not ((switch := self.switches.get(order["dpid"])) and switch.is_active):
                time.sleep(0.02)
            modify = OFCTL.mod_group_entry if "group_id" in order else OFCTL.mod_flow_entry
            modify(switch, order, order["command"])
            switch.send_barrier()
            print(json.dumps(self.barriers.get()), flush=True)


if __name__ == "__main__":
    import os_ken.controller.controller  # noqa: F401 (it registers the options)

    cfg.CONF(["--ofp-listen-host", "127.0.0.1", "--ofp-tcp-listen-port", PORT])
    AppManager.run_apps(["__main__", "os_ken.controller.ofp_handler"])
