"""Samples of what released versions stored. They are never changed, and must always open."""

import os
import shutil

import bson
from support import ROOT, command, saved, values_of

import sacred_guard

V1 = ROOT / "tests/formats/v1"


def test_journal_v1():
    (run,) = sacred_guard.check(V1 / "heartbeat").runs
    assert run.findings[0].culprit == "Sacred heartbeat: FileStorageObserver rewrites metrics.json"
    assert run.timeline.readings and "damaged_input" not in [note.kind for note in run.notes]


def test_piece_logs_and_owner_v1(capsys):
    shutil.copytree(V1 / "killed", "killed")
    os.utime("killed/run.json", (0, 0))  # Its host is not this one, so it must have been silent.
    assert command(capsys, "repair", "killed")[0] == 0
    assert values_of("loss", "killed") == [step / 2 for step in range(40)]
    assert saved("info.json", "killed") == {"best": 39, "returns": list(range(40))}


def restore(mongod, folder):
    for path in folder.glob("*.bson"):
        mongod.db[path.stem].insert_many(bson.decode_all(path.read_bytes()))


def assert_whole(mongod):
    with sacred_guard.open_mongo_run(mongod.address, 1) as run:
        assert run.metrics()["loss"]["values"] == [step / 2 for step in range(40)]
        assert run.info()["returns"] == list(range(40))
        assert run.captured_out().split() == list(map(str, range(40)))


def test_mongo_streams_v1(mongod):
    restore(mongod, V1 / "mongo_streams")
    assert_whole(mongod)


def test_outbox_v1(mongod, capsys):
    restore(mongod, V1 / "outbox_database")
    shutil.copytree(V1 / "outbox", "outbox")
    assert command(capsys, "upload", "outbox", mongod.address)[0] == 0
    assert_whole(mongod)
    assert mongod.db.runs.find_one()["status"] == "COMPLETED"
