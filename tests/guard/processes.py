"""The guard and an os-ken controller as processes on loopback."""

import json
import socket
import subprocess
import sys
import threading
from pathlib import Path
from queue import Queue

PATIENCE = 30


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Process:
    """Takes and gives lines of JSON. Use it in a `with`."""

    def __init__(self, *command):
        self.process = subprocess.Popen(
            list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.lines = Queue()
        self.reader = threading.Thread(target=lambda: [self.lines.put(json.loads(x)) for x in self.process.stdout])
        self.reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.reader.join()
        self.process.__exit__(None, None, None)

    def tell(self, value):
        print(json.dumps(value), file=self.process.stdin, flush=True)

    def next(self, event=None):
        while True:
            line = self.lines.get(timeout=PATIENCE)
            if event is None or line["event"] == event:
                return line


class Controller(Process):
    def __init__(self, version):
        self.port = free_port()
        super().__init__(sys.executable, Path(__file__).with_name("controller.py"), self.port, version)

    def send(self, dpid, command=0, **entry):
        """Gives what the controller heard before the next barrier's reply."""
        self.tell({"dpid": dpid, "command": command, **entry})
        return self.next()
