"""Samples of what released versions stored. They are never changed, and must always open."""

import os
import shutil

import bson
import pytest
from support import ROOT, command, saved, values_of

import sacred_guard
from sacred_guard import journal
from sacred_guard.readers import journals

V1 = ROOT / "tests/formats/v1"
V2 = ROOT / "tests/formats/v2"
V3 = ROOT / "tests/formats/v3"


def test_journal_v1():
    (run,) = sacred_guard.check(V1 / "heartbeat").runs
    assert run.findings[0].culprit == "Sacred heartbeat: FileStorageObserver rewrites metrics.json"
    assert run.timeline.snapshots and "damaged_input" not in [note.kind for note in run.notes]


def test_journal_v2():
    trainer, worker = journals.timelines(journals.in_folder(V2 / "worker"))
    assert trainer.finished and trainer.started and not trainer.notes
    assert {site.kind for window in trainer.windows for site in window.sites} >= {"waiting"}
    holder = worker.snapshots[-1].holders[0]
    assert (worker.process.role, holder.name) == ("environment worker", "Recorder.frames")
    assert "self.frames.append" in worker.sources[holder.added_at.file, holder.added_at.line]


def test_journal_v3_with_a_silence_a_set_up_and_a_death():
    (run,) = sacred_guard.check(V3 / "standstill").runs
    assert (run.findings[0].symptom, run.findings[0].location.line) == ("standstill", 19)
    assert run.timeline.silence.deaths[0].error == "OSError: the disk is gone"
    assert (run.ending.kind, run.ending.exit_code) == ("killed", -9)
    assert run.timeline.setup.arguments == {"--lr": "0.1"} and not run.timeline.notes
    awaited = {site.function for each in run.timeline.windows for site in each.awaited_sites}
    assert "produce" in awaited


@pytest.mark.parametrize(
    "known, later",
    [
        (b'["other","","",', b'["tuning","sharding","flax",'),
        (b"null,false]]", b'null,false,"new"],"new"]'),
        (b'"awaits":"thread"', b'"awaits":"thread","motion":"swapped"'),
        (b'{"record":"death"', b'{"record":"state","kind":"migrated"}\n{"record":"death"'),
    ],
)
def test_values_that_a_later_release_added_are_passed_over(known, later):
    content = (V3 / "standstill/journal-sample.jsonl").read_bytes()
    assert known in content
    changed = content.replace(known, later)
    assert journal.decode(changed.splitlines(True)) == journal.decode(content.splitlines(True))


@pytest.mark.parametrize(
    "line",
    [
        b"not JSON",
        b"[]",
        b'{"record":"sample","end":"late","seconds":1,"updates":1,"steps":1}',
        b'{"record":"sample","end":1e300,"seconds":1,"updates":1,"steps":1}',
        b'{"record":"sample","end":1,"seconds":1,"updates":1,"steps":1,"sites":{"999":1}}',
        b'{"record":"facts","started":[]}',
    ],
)
def test_a_damaged_journal_line_is_noted_and_costs_no_other(line):
    (path,) = journals.in_folder(V2 / "worker")
    first, *rest = path.read_bytes().splitlines(keepends=True)
    damaged = journal.decode([first, line + b"\n", *rest, b'{"record":"sam'])
    assert [note.summary for note in damaged.notes] == ["1 journal lines were unreadable."]
    assert damaged.windows == journals.read(path).windows


def test_a_journal_of_a_later_version_asks_for_an_upgrade():
    with pytest.raises(sacred_guard.InputError, match="upgrade"):
        journal.decode([b'{"record":"process","version":4}\n'])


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
