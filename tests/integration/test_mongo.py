"""Against a real mongod."""

import json
import re
import shlex
from pathlib import Path

import gridfs
import pytest
from sacred.observers import MongoObserver, QueuedMongoObserver
from support import beat, command, run_experiment, saved, values_of, wait_until
from support.mongod import LossyLink, Mongod, free_port

import sacred_guard
from sacred_guard import GuardedMongoObserver, GuardObserver, InputError, open_mongo_run


def observer(mongod, kind=MongoObserver, url=None, **options):
    quick = {"serverSelectionTimeoutMS": 500, "heartbeatFrequencyMS": 500}
    return kind(url=url or mongod.url, db_name=mongod.database, **quick, **options)


def log(run, steps):
    for step in steps:
        run.log_scalar("loss", step * 0.5, step)


def stored_steps(mongod, run_id=1):
    with open_mongo_run(mongod.address, run_id) as run:
        return run.metrics()["loss"]["steps"]


def shown_steps(mongod):
    return (mongod.db.metrics.find_one({"name": "loss"}) or {}).get("steps")


def ordinary(run):
    for step in range(5):
        log(run, [step])
        run.log_scalar("a.b/$c", step)
        run.info.setdefault("returns", []).append(step)
        print("line ✓", step)
        beat(run)
    Path("model.txt").write_text("weights")
    run.add_artifact("model.txt")
    run.open_resource("model.txt").close()
    return {"best": 4}


def as_seen(mongod, run_id):
    entry = mongod.db.runs.find_one({"_id": run_id})
    series = list(mongod.db.metrics.find({"run_id": run_id}).sort("name"))
    listed = {metric["id"]: metric["name"] for metric in entry["info"].pop("metrics")}
    assert listed == {str(each.pop("_id")): each["name"] for each in series}
    for each in series:
        each.update(run_id=None, timestamps=[type(at) for at in each["timestamps"]])
    files = gridfs.GridFS(mongod.db)
    entry["artifacts"] = [(a["name"], files.get(a["file_id"]).read()) for a in entry["artifacts"]]
    entry["resources"] = [resource[0] for resource in entry["resources"]]
    entry["experiment"]["sources"] = [name for name, _ in entry["experiment"]["sources"]]
    moving = ("_id", "start_time", "stop_time", "heartbeat")
    return entry | {name: type(entry[name]) for name in moving}, series


@pytest.mark.parametrize("kind", [MongoObserver, QueuedMongoObserver, GuardedMongoObserver])
def test_a_run_within_the_limits_looks_like_a_stock_one(mongod, kind):
    run_experiment(ordinary, observer(mongod))
    run_experiment(
        ordinary, observer(mongod, kind), *[GuardObserver()] * (kind is not GuardedMongoObserver)
    )
    assert as_seen(mongod, 2) == as_seen(mongod, 1)
    assert {chunk["stream"] for chunk in mongod.db["runs.guard"].find()} == {"journal"}
    assert not list(Path().glob("guard-runs/outbox*"))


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

    run_experiment(body, observer(mongod), GuardObserver())


def test_incense_reads_a_guarded_run(mongod):
    incense = pytest.importorskip("incense")
    run_experiment(ordinary, observer(mongod), GuardObserver())
    found = incense.ExperimentLoader(mongod.url, mongod.database).find_by_id(1)
    assert found.metrics["loss"].tolist() == [0, 0.5, 1, 1.5, 2]
    assert found.artifacts["model.txt"].content == b"weights" and "line ✓ 4" in found.captured_out


def test_a_run_past_every_limit_is_stored_whole(mongod, capsys):
    def body(run):
        log(run, range(450_000))
        print(("x" * 999 + "\n") * 17_000 + "the end")
        run.info.update(small=1, large=["y" * 1000] * 17_000)

    with (
        capsys.disabled(),
        open("/dev/null", "w") as nowhere,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr("sys.stdout", nowhere)
        run_experiment(body, observer(mongod), GuardObserver(), beat=1)
    entry, (shown,) = mongod.db.runs.find_one(), mongod.db.metrics.find()
    assert entry["status"] == "COMPLETED" and entry["info"]["small"] == 1
    assert "too large" in entry["info"]["large"]
    assert entry["captured_out"].startswith("[sacred-guard:") and entry["captured_out"].endswith(
        "the end\n"
    )
    assert shown["guard"]["thinned"] and (shown["steps"][0], shown["steps"][-1]) == (0, 449_999)

    assert command(capsys, "export", mongod.address, "--run", 1, "--out", "out")[0] == 0
    assert saved("metrics.json", "out")["loss"]["steps"] == list(range(450_000))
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

    run_experiment(body, observer(mongod), GuardObserver())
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

    monkeypatch.setattr("sacred_guard.storage.mongo.courier._RETRY_SECONDS", 0.01)
    link = LossyLink(mongod)
    run_experiment(
        body, observer(mongod, url=link.url, serverMonitoringMode="poll"), GuardObserver()
    )
    link.close()
    assert link.lost > 3 and shown_steps(mongod) == list(range(12))
    assert mongod.db.runs.find_one()["captured_out"].split() == list(map(str, range(12)))


def test_a_run_that_ends_in_an_outage_prints_the_upload_command(mongod, problems, caplog, capsys):
    def body(run):
        mongod.stop()
        return ordinary(run)

    run_experiment(body, observer(mongod), GuardObserver(exit_wait_seconds=0.5))
    mongod.start()
    words = shlex.split(re.search("later with: sacred-guard (.*)", caplog.text)[1])
    assert command(capsys, *words)[:2] == (0, "uploaded\n")
    entry, _ = as_seen(mongod, 1)
    assert entry["status"] == "COMPLETED" and entry["artifacts"] == [("model.txt", b"weights")]
    assert shown_steps(mongod) == list(range(5))
    assert "uploaded already" in command(capsys, *words)[2]


def test_overwrite_continues_the_series(mongod):
    run_experiment(lambda run: log(run, range(3)), observer(mongod))
    run_experiment(
        lambda run: log(run, range(3, 6)), observer(mongod, overwrite=1), GuardObserver()
    )
    assert stored_steps(mongod) == shown_steps(mongod) == list(range(6))


def test_check_and_export_read_guarded_and_stock_runs(mongod, capsys):
    def body(run):
        steps = iter(range(10**6))
        journal = {"stream": "journal", "seq": 2}
        wait_until(lambda: log(run, [next(steps)]) or mongod.db["runs.guard"].find_one(journal))

    run_experiment(ordinary, observer(mongod))
    run_experiment(body, observer(mongod), GuardObserver(), beat=0.1)
    runs = json.loads(command(capsys, "check", mongod.address, "--json")[1])["runs"]
    assert {run["path"][-2:]: run["source"] for run in runs} == {"#1": "MongoDB", "#2": "journal"}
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


def test_a_login_works_and_its_password_is_written_nowhere(tmp_path_factory, capsys, monkeypatch):
    with Mongod(tmp_path_factory.mktemp("locked"), "--auth") as server:
        server.client.admin.command("createUser", "ann", pwd="hunter2", roles=["root"])
        address = server.address.replace("//", "//ann:hunter2@") + "?authSource=admin"
        run_experiment(ordinary, observer(server, url=address), GuardObserver(out="out"))
        code, *printed = command(capsys, "check", address, "--json", "--html", "page.html")
        refused = command(capsys, "check", address.replace("hunter2", "hunter22"))
        assert (code, refused[0]) == (3, 2) and "refused the login" in refused[2]
        written = [path.read_text() for path in Path().rglob("*") if path.is_file()]
        assert "hunter2" not in "".join([*printed, *refused[1:], *written])
        monkeypatch.setenv("SACRED_GUARD_MONGO_PASSWORD", "hunter2")
        assert command(capsys, "check", address.replace(":hunter2", ""))[0] == 3
