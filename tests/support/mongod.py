import contextlib
import shutil
import socket
import subprocess
import threading

import pymongo

from . import require


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Mongod:
    """A real server on loopback, which can be stopped and started again."""

    def __init__(self, folder, *options):
        program = require(shutil.which("mongod"), "mongod (see Tests in the README)")
        self.port, self.process, self.database = free_port(), None, "sacred"
        self.url = f"mongodb://127.0.0.1:{self.port}"
        self.command = [program, "--dbpath", folder, "--bind_ip", "127.0.0.1", *options]
        self.command += ["--wiredTigerCacheSizeGB", "0.25"]
        self.client = pymongo.MongoClient(self.url, heartbeatFrequencyMS=500)

    @property
    def address(self):
        return f"{self.url}/{self.database}"

    @property
    def db(self):
        return self.client[self.database]

    def start(self):
        if self.process is None:
            command = [*self.command, "--port", str(self.port), "--nounixsocket"]
            self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
            self.client.admin.command("ping")

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait()
            self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.client.close()
        self.stop()


class LossyLink:
    """Passes everything on to the server, and hangs up on the replies to some writes."""

    def __init__(self, server):
        self.lose_every, self.writes, self.lost, self.sent_bytes = 0, 0, 0, 0
        self._server = server
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"mongodb://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._relay, args=(client,), daemon=True).start()

    def _relay(self, client):
        server = socket.create_connection(("127.0.0.1", self._server.port))
        with client, server, contextlib.suppress(OSError):
            while request := _message(client):
                self.sent_bytes += len(request)
                server.sendall(request)
                reply = _message(server)
                if self.lose_every and b"\x02update\x00" in request[:64]:
                    self.writes += 1
                    if self.writes % self.lose_every == 0:
                        self.lost += 1
                        return
                client.sendall(reply)

    def close(self):
        self._listener.close()


def _message(connection):
    head = connection.recv(4, socket.MSG_WAITALL)
    return head and head + connection.recv(int.from_bytes(head, "little") - 4, socket.MSG_WAITALL)
