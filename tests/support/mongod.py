import contextlib
import re
import shlex
import shutil
import socket
import subprocess
import threading
from pathlib import Path

import gridfs
import pymongo
from sacred.observers import MongoObserver

from . import beat, require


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
        self.client = pymongo.MongoClient(self.url, heartbeatFrequencyMS=500, directConnection=True)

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

    def observer(self, kind=MongoObserver, url=None, **options):
        quick = {"serverSelectionTimeoutMS": 2000, "heartbeatFrequencyMS": 500}
        return kind(url=url or self.url, db_name=self.database, **quick | options)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.client.close()
        self.stop()


def log(run, steps):
    for step in steps:
        run.log_scalar("loss", step * 0.5, step)


def ordinary(run):
    for step in range(5):
        log(run, [step])
        run.log_scalar("a.b/$c", step)
        run.info.setdefault("returns", []).append(step)
        print("line ✓", step)
        beat(run)
    Path("model.txt").write_text("weights")
    run.add_artifact("model.txt", name="model")
    run.open_resource("model.txt").close()
    return {"best": 4}


def stored(database, run_id):
    """A run's documents and files as text, without the ids and times that differ between runs.

    Text tells 1 from 1.0, shows the order of keys, and makes NaN equal to itself.
    """
    entry, files = database.runs.find_one({"_id": run_id}), gridfs.GridFS(database)
    found = database.metrics.find({"run_id": entry.pop("_id")}, {"run_id": 0})
    metrics = {str(each.pop("_id")): each for each in found}
    for listed in entry["info"].get("metrics", ()):
        listed["id"] = metrics[listed["id"]]["name"]
    for artifact in entry["artifacts"]:
        file = files.get(artifact.pop("file_id"))
        name = file.filename.replace(f"/{run_id}/", "/ID/")
        artifact["file"] = file.read(), name, file.metadata, file._file["contentType"]
    entry["experiment"]["sources"] = [name for name, _ in entry["experiment"]["sources"]]
    entry["fail_trace"] = entry.get("fail_trace", [])[-1:]
    entry["metrics"] = sorted(_timeless(sorted(each.items())) for each in metrics.values())
    return {name: _timeless(value) for name, value in entry.items()}


def _timeless(value):
    return re.sub(r"datetime\.datetime\(20(?!01,)[^)]*\)", "a time", repr(value))


def upload_command(caplog):
    return shlex.split(re.search("later with: sacred-guard (.*)", caplog.text)[1])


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
                if self.lose_every and re.search(b"\x02(update|insert)\x00", request[:64]):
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
