"""Sacred runs against a real mongod: their size, outages, Sacred's contracts, and reading back."""

import contextlib
import copy
import json
import multiprocessing
import pickle
import shutil
import signal
import sys
import threading
from pathlib import Path

import gridfs
import numpy as np
import pytest
from pymongo import monitoring
from sacred import Experiment
from sacred.observers import MongoObserver, QueuedMongoObserver
from support import (
    EXPERIMENT,
    beat,
    command,
    execute,
    run_experiment,
    saved,
    script,
    values_of,
    wait_until,
)
from support.mongod import LossyLink, free_port, log, ordinary, stored, upload_command

import sacred_guard
from sacred_guard import GuardedMongoObserver, GuardObserver, InputError, open_mongo_run
from sacred_guard.storage.mongo.upload import Upload


def stored_steps(mongod, run_id=1):
    with open_mongo_run(mongod.address, run_id) as run:
        return run.metrics()["loss"]["steps"]


def shown_steps(mongod):
    return (mongod.db.metrics.find_one({"name": "loss"}) or {}).get("steps")


@pytest.mark.parametrize("kind", [MongoObserver, QueuedMongoObserver, GuardedMongoObserver])
def test_a_run_within_the_limits_looks_like_a_stock_one(mongod, kind):
    run_experiment(ordinary, mongod.observer())
    run_experiment(
        ordinary, mongod.observer(kind), *[GuardObserver()] * (kind is not GuardedMongoObserver)
    )
    assert stored(mongod.db, 2) == stored(mongod.db, 1)
    assert {chunk["stream"] for chunk in mongod.db["runs.guard"].find()} == {"journal"}
    assert not Path("guard-runs").exists()


def test_a_dashboard_sees_a_live_run(mongod):
    def body(run):
        log(run, range(3))
        print("so far")
        beat(run)
        wait_until(lambda: mongod.db.runs.find_one()["info"])
        entry = mongod.db.runs.find_one()
        assert (entry["status"], entry["captured_out"]) == ("RUNNING", "so far\n")
        assert entry["heartbeat"] and entry["info"]["metrics"][0]["name"] == "loss"
        assert shown_steps(mongod) == [0, 1, 2]

    run_experiment(body, mongod.observer(), GuardObserver())


def test_incense_reads_a_guarded_run(mongod):
    incense = pytest.importorskip("incense")
    run_experiment(ordinary, mongod.observer(), GuardObserver())
    found = incense.ExperimentLoader(mongod.url, mongod.database).find_by_id(1)
    assert found.metrics["loss"].tolist() == [0, 0.5, 1, 1.5, 2]
    assert found.artifacts["model"].content == b"weights" and "line ✓ 4" in found.captured_out


def test_a_run_past_every_limit_is_stored_whole(mongod, capsys):
    def body(run):
        for step in range(60_000):
            run.log_scalar("loss", "v" * 300, step)
        print(("x" * 999 + "\n") * 17_000 + "the end")
        run.info.update(small=1, large=["y" * 1000] * 17_000)

    with (
        capsys.disabled(),
        open("/dev/null", "w") as nowhere,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr("sys.stdout", nowhere)
        run_experiment(body, mongod.observer(), GuardObserver(), beat=1)
    entry, (shown,) = mongod.db.runs.find_one(), mongod.db.metrics.find()
    assert entry["status"] == "COMPLETED" and entry["info"]["small"] == 1
    assert "too large" in entry["info"]["large"]
    assert entry["captured_out"].startswith("[sacred-guard:") and entry["captured_out"].endswith(
        "the end\n"
    )
    assert shown["guard"]["thinned"] and (shown["steps"][0], shown["steps"][-1]) == (0, 59_999)

    assert command(capsys, "export", mongod.address, "--run", 1, "--out", "out")[0] == 0
    assert saved("metrics.json", "out")["loss"]["steps"] == list(range(60_000))
    assert (
        len(saved("cout.txt", "out")) == 17_000_008
        and len(saved("info.json", "out")["large"]) == 17_000
    )
    assert (
        saved("config.json", "out") == {"seed": 1}
        and saved("run.json", "out")["status"] == "COMPLETED"
    )


def test_an_outage_loses_and_doubles_nothing(mongod, problems):
    def body(run):
        for part in range(3):
            log(run, range(100 * part, 100 * part + 100))
            print("part", part)
            beat(run)
            if part == 0:
                wait_until(lambda: shown_steps(mongod))
                mongod.stop()
        wait_until(lambda: problems or beat(run))
        mongod.start()

    run_experiment(body, mongod.observer(), GuardObserver())
    entry = mongod.db.runs.find_one()
    assert shown_steps(mongod) == list(range(300)) and entry["status"] == "COMPLETED"
    assert entry["captured_out"] == "part 0\npart 1\npart 2\n"


def test_a_write_whose_reply_is_lost_counts_once(mongod, problems, monkeypatch):
    def body(run):
        link.lose_every = 7
        for step in range(12):
            log(run, [step])
            print(step)
            beat(run)
            wait_until(lambda step=step: step in (shown_steps(mongod) or ()) or beat(run))

    monkeypatch.setattr("sacred_guard.storage.mongo.uploader._RETRY_SECONDS", 0.01)
    link = LossyLink(mongod)
    run_experiment(
        body, mongod.observer(url=link.url, serverMonitoringMode="poll"), GuardObserver()
    )
    link.close()
    assert link.lost > 3 and shown_steps(mongod) == list(range(12))
    assert mongod.db.runs.find_one()["captured_out"].split() == list(map(str, range(12)))


def test_a_run_that_ends_in_an_outage_prints_the_upload_command(mongod, problems, caplog, capsys):
    def body(run):
        mongod.stop()
        return ordinary(run)

    run_experiment(ordinary, mongod.observer())
    run_experiment(body, mongod.observer(), GuardObserver(exit_wait_seconds=0.5))
    mongod.start()
    assert command(capsys, *upload_command(caplog))[:2] == (0, "uploaded\n")
    assert stored(mongod.db, 2) == stored(mongod.db, 1)
    assert "uploaded already" in command(capsys, *upload_command(caplog))[2]


def test_an_artifact_whose_replies_are_lost_is_stored_once(mongod, problems, monkeypatch):
    def body(run):
        link.lose_every = 5
        run.add_artifact("model.bin")

    monkeypatch.setattr("sacred_guard.storage.mongo.uploader._RETRY_SECONDS", 0.01)
    Path("model.bin").write_bytes(content := bytes(range(256)) * 5000)
    with contextlib.closing(LossyLink(mongod)) as link:
        options = {"url": link.url, "serverMonitoringMode": "poll"}
        run_experiment(body, mongod.observer(QueuedMongoObserver, **options), GuardObserver())
    (artifact,) = mongod.db.runs.find_one()["artifacts"]
    assert link.lost and gridfs.GridFS(mongod.db).get(artifact["file_id"]).read() == content
    assert mongod.db.fs.chunks.count_documents({"files_id": artifact["file_id"]}) == 5


def test_an_artifact_is_not_held_up_by_beats_that_outpace_the_server(mongod, monkeypatch):
    def send_after_a_later_beat(upload, items, folder):
        if runs:
            last = observer.run_entry["heartbeat"]
            wait_until(lambda: not runs or observer.run_entry["heartbeat"] != last)
        original(upload, items, folder)

    def body(run):
        Path("model.txt").write_text("weights")
        runs.append(run)
        run.add_artifact("model.txt")
        runs.clear()
        return len(mongod.db.runs.find_one()["artifacts"])

    runs, original, observer = [], Upload.send, mongod.observer()
    monkeypatch.setattr(Upload, "send", send_after_a_later_beat)
    assert run_experiment(body, observer, GuardObserver(), beat=0.02).result == 1


def test_a_killed_runs_outbox_completes_its_documents(mongod, capsys):
    program = f"""
        from sacred.observers import MongoObserver
        ex.observers[:] = [MongoObserver({mongod.url!r}, {mongod.database!r})]

        @ex.main
        def main(_run):
            _run.info["notes"] = "x" * 3_000_000
            _run._emit_heartbeat()
            while not glob.glob("guard-runs/outbox-*/manifest.bson"):
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGKILL)

        ex.run(options={{"--capture": "sys"}})
    """
    imports = "import glob, sacred_guard.patch"
    execute(sys.executable, script(imports, EXPERIMENT, program), code=-signal.SIGKILL)
    assert "too large" in mongod.db.runs.find_one()["info"]["notes"]
    assert command(capsys, "upload", *Path().glob("guard-runs/outbox-*"), mongod.address)[0] == 0
    assert len(mongod.db.runs.find_one()["info"]["notes"]) == 3_000_000


def test_a_large_result_and_large_output_that_fit_are_shown_whole(mongod, capsys):
    def body(run):
        print("o" * 3_000_000)
        run.info["notes"] = "i" * 3_000_000
        return {"predictions": "r" * 10_000_000}

    run_experiment(body, mongod.observer())
    run_experiment(body, mongod.observer(), GuardObserver())
    capsys.readouterr()
    assert (stored(mongod.db, 2) == stored(mongod.db, 1)) is True  # No diff of 16 MB.
    assert mongod.db["runs.guard"].distinct("stream") == ["journal"]


def test_a_value_that_stock_sacred_cannot_store_costs_no_other(mongod):
    def body(run):
        for value in 1.5, np.arange(2), 2**70, "\ud800":
            run.log_scalar("odd", value)
        run.info.update({"best": 1, "a\0b": 2})
        log(run, range(3))

    run_experiment(body, mongod.observer(), GuardObserver())
    with open_mongo_run(mongod.address, 1) as run:
        assert run.entry["status"] == "COMPLETED" and run.entry["info"]["best"] == 1
        assert run.info()["a\0b"] == 2 and shown_steps(mongod) == [0, 1, 2]
        assert run.metrics()["odd"]["values"][::2] == [1.5, str(2**70)]


def test_a_subclass_reads_and_changes_what_it_would_in_stock_sacred(mongod):
    class Summarising(MongoObserver):
        def artifact_event(self, *args, **kwargs):
            super().artifact_event(*args, **kwargs)
            (artifact,) = self.runs.find_one(self.run_entry["_id"])["artifacts"]
            self.run_entry["model"] = self.fs.get(artifact["file_id"]).read()

        def completed_event(self, stop_time, result):
            series = self.metrics.find_one({"run_id": self.run_entry["_id"], "name": "loss"})
            self.run_entry["info"]["least"] = min(series["values"])
            self.run_entry["captured_out"] += "summarised"
            super().completed_event(stop_time, result)
            self.runs.update_one({"status": "COMPLETED", "seen": None}, {"$set": {"seen": True}})

    run_experiment(ordinary, mongod.observer(Summarising))
    run_experiment(ordinary, mongod.observer(Summarising), GuardObserver())
    assert stored(mongod.db, 2) == stored(mongod.db, 1)
    assert mongod.db.runs.find_one(2)["seen"] and mongod.db["runs.guard"].find_one()


class Portable(MongoObserver):
    def __getstate__(self):
        return {
            k: v for k, v in vars(self).items() if k not in ("_client", "runs", "metrics", "fs")
        }


def test_an_observer_that_can_be_copied_still_can(mongod):
    def body(run):
        beat(run)
        copies = pickle.loads(pickle.dumps(observer)), copy.deepcopy(observer)
        return [each.run_entry["_id"] for each in copies]

    observer = mongod.observer(Portable)
    assert run_experiment(body, observer, GuardObserver()).result == [1, 1]


def test_a_forked_childs_artifact_leaves_the_output_alone(mongod):
    def body(run):
        print("from the parent")
        run.info["best"] = 1
        beat(run)
        Path("model.txt").write_text("weights")
        child = multiprocessing.get_context("fork").Process(
            target=run.add_artifact, args=["model.txt"]
        )
        child.start()
        child.join()
        return mongod.db.runs.find_one({}, {"_id": 0, "info": 1, "artifacts.name": 1})

    shown = run_experiment(body, mongod.observer(), GuardObserver()).result
    assert shown == {"info": {"best": 1}, "artifacts": [{"name": "model.txt"}]}


def test_a_signal_handlers_exception_passes_through_a_wait_and_loses_nothing(mongod, monkeypatch):
    def interrupt(*_):
        raise SystemExit(3)

    def send(upload, items, folder):
        if any(item.get("fields", {}).get("resources") for item in items) and not signalled:
            signalled.append(signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1))
        original(upload, items, folder)

    signalled, original = [], Upload.send
    monkeypatch.setattr(Upload, "send", send)
    before = signal.signal(signal.SIGUSR1, interrupt)
    with pytest.raises(SystemExit):
        run_experiment(ordinary, mongod.observer(), GuardObserver())
    signal.signal(signal.SIGUSR1, before)
    entry = mongod.db.runs.find_one()
    assert entry["status"] == "FAILED" and len(entry["resources"]) == 1
    assert shown_steps(mongod) == list(range(5))


def test_pymongos_debug_log_does_not_list_the_guards_threads(mongod, caplog):
    class Listing(monitoring.CommandListener):
        def started(self, event):
            listed.update(type(thread).__name__ for thread in threading.enumerate())

        succeeded = failed = started

    listed = set()
    observer = mongod.observer(event_listeners=[Listing()])
    with caplog.at_level("DEBUG", "pymongo"):
        run_experiment(lambda run: listed.clear() or ordinary(run), observer, GuardObserver())
    caplog.clear()
    assert listed and "_DummyThread" not in listed


def test_a_queued_run_is_started_by_overwriting_it(mongod):
    experiment = Experiment("test", save_git_info=False)
    experiment.observers += [mongod.observer(), GuardObserver()]
    experiment.main(lambda: None)
    experiment.run(options={"--queue": True})
    assert mongod.db.runs.find_one()["status"] == "QUEUED"
    run_experiment(ordinary, mongod.observer(overwrite=1), GuardObserver())
    assert mongod.db.runs.find_one()["status"] == "COMPLETED" and stored_steps(mongod)[-1] == 4


def test_runs_of_the_same_id_in_two_collections_are_read_apart(mongod, capsys):
    def exported(address):
        code, _, errors = command(capsys, "export", address, "--run", 1, "--out", "out")
        steps = saved("metrics.json", "out")["loss"]["steps"] if code == 0 else errors
        shutil.rmtree("out", ignore_errors=True)
        return steps

    run_experiment(lambda run: log(run, [1]), mongod.observer(collection="first"))
    assert exported(mongod.address) == [1]
    second = mongod.observer(collection="second")
    run_experiment(lambda run: log(run, [2]), second, GuardObserver())
    run_experiment(lambda run: log(run, [3]), mongod.observer(collection_prefix="third"))
    assert "first, second, third_runs: name one" in exported(mongod.address)
    names = "first", "second", "third_runs"
    assert [exported(f"{mongod.address}.{name}") for name in names] == [[1], [2], [3]]
    (run,) = sacred_guard.check(f"{mongod.address}.second").runs
    assert run.path == f"{mongod.address}.second#1"


def test_overwrite_continues_the_series(mongod):
    run_experiment(lambda run: log(run, range(3)), mongod.observer())
    run_experiment(lambda run: log(run, range(3, 6)), mongod.observer(overwrite=1), GuardObserver())
    assert stored_steps(mongod) == shown_steps(mongod) == list(range(6))


def test_check_and_export_read_guarded_and_stock_runs(mongod, capsys):
    def body(run):
        steps = iter(range(10**6))
        with open_mongo_run(mongod.address, 2) as live:
            wait_until(lambda: log(run, [next(steps)]) or b'"sample"' in live.journal())

    run_experiment(ordinary, mongod.observer())
    run_experiment(body, mongod.observer(), GuardObserver(), beat=0.1)
    runs = json.loads(command(capsys, "check", mongod.address, "--json")[1])["runs"]
    assert {run["path"][-2:]: run["source"] for run in runs} == {"#1": "MongoDB", "#2": "journal"}
    for run in sacred_guard.check(mongod.address).runs:
        assert run.timeline.name and run.timeline.host and run.timeline.config == {"seed": 1}
    assert len(sacred_guard.check(mongod.address, where={"result.best": 4}).runs) == 1
    with pytest.raises(InputError, match="no run that matches"):
        sacred_guard.check(mongod.address, where={"status": {"$ne": ""}})
    assert command(capsys, "export", mongod.address, "--run", 1, "--out", "out")[0] == 0
    assert values_of("loss", "out") == [0, 0.5, 1, 1.5, 2]
    assert (
        "already holds" in command(capsys, "export", mongod.address, "--run", 1, "--out", "out")[2]
    )
    assert "no run 9" in command(capsys, "check", mongod.address, "--run", 9)[2]


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("mongodb://ann:hunter2@127.0.0.1:{port}/db", "cannot be reached"),
        ("mongodb://ann:hun/ter2@hunter2@127.0.0.1:{port}/db", "percent-encoded"),
        ("mongodb://ann:hunter2@127.0.0.1:{port}", "names no database"),
    ],
)
def test_a_wrong_address_is_named_without_its_password(capsys, address, message):
    code, output, errors = command(capsys, "check", address.format(port=free_port()))
    assert code == 2 and message in errors and "ter2" not in output + errors


def test_a_server_that_is_too_old_for_pymongo_is_refused_with_the_remedy(mongod, monkeypatch):
    monkeypatch.setattr("pymongo.common.MIN_SUPPORTED_WIRE_VERSION", 1000)
    with pytest.raises(InputError, match=r"older than MongoDB .* install 'pymongo<4.18'"):
        stored_steps(mongod)
