"""MongoDB as it is deployed: the guard needs no right, folder or setting that Sacred does not."""

import contextlib
import os
import tempfile
from pathlib import Path

import pymongo
import pytest
from sacred.observers import QueuedMongoObserver
from support import beat, command, full_disk, run_experiment, saved, wait_until
from support.mongod import Mongod, log, ordinary, stored, upload_command

from sacred_guard import GuardObserver, open_mongo_run
from sacred_guard.runtime.secrets import redact
from sacred_guard.storage.mongo.connection import PASSWORD_VARIABLE, login_address

WRITE = ["find", "insert", "update"]
FILES = ["find", "insert", "listIndexes", "createIndex"]
#: The least with which stock Sacred saves a run.
SACREDS_RIGHTS = {"runs": WRITE, "metrics": WRITE[1:], "fs.files": FILES, "fs.chunks": FILES}
GUARDS_RIGHTS = SACREDS_RIGHTS | {"metrics": WRITE, "runs.guard": WRITE}
NOBODY = 65534


@pytest.fixture(scope="module")
def shared_locked(tmp_path_factory):
    with Mongod(tmp_path_factory.mktemp("locked"), "--auth") as server:
        server.client.admin.command("createUser", "root", pwd="root", roles=["root"])
        server.client.close()
        server.client = pymongo.MongoClient(server.url, username="root", password="root")
        yield server


@pytest.fixture
def locked(shared_locked):
    """A server that asks for a login, with a stock run 1 in a new database."""
    shared_locked.database = f"test{os.urandom(4).hex()}"
    run_experiment(ordinary, shared_locked.observer(username="root", password="root"))
    return shared_locked


def allow(server, rights, verb="createRole"):
    privileges = [
        {"resource": {"db": server.database, "collection": name}, "actions": actions}
        for name, actions in rights.items()
    ]
    server.client.admin.command(verb, server.database, privileges=privileges, roles=[])


def account(server, rights):
    """The address of a new user, who is kept in `admin`."""
    allow(server, rights)
    name = f"{server.database}@lab"
    server.client.admin.command("createUser", name, pwd="hunter2", roles=[server.database])
    return server.address.replace("//", f"//{server.database}%40lab:hunter2@") + "?authSource=admin"


@pytest.mark.parametrize("kind", [None, QueuedMongoObserver])
def test_the_right_to_delete_or_to_make_an_index_is_not_needed(locked, kind):
    observer = locked.observer(*filter(None, [kind]), url=account(locked, GUARDS_RIGHTS))
    run_experiment(ordinary, observer, GuardObserver())
    assert stored(locked.db, 2) == stored(locked.db, 1)
    assert locked.db["runs.guard"].distinct("stream", {"data": {"$exists": True}}) == ["journal"]


@pytest.mark.parametrize("more", [{}, {"metrics": WRITE}, {"runs.guard": WRITE}])
def test_with_only_sacreds_rights_the_run_is_saved_and_that_is_said_once(
    locked, problems, caplog, more
):
    address = account(locked, SACREDS_RIGHTS | more)
    run_experiment(ordinary, locked.observer(url=address), GuardObserver())
    assert stored(locked.db, 2) == stored(locked.db, 1)
    assert caplog.text.count("sacred-guard:") == 1 and "left to stock Sacred" in caplog.text


def test_an_account_that_cannot_read_the_streams_exports_only_whole_runs(locked, capsys):
    address = account(locked, {"runs": ["find"], "metrics": ["find"]})
    assert command(capsys, "export", address, "--run", 1, "--out", "out")[0] == 0
    assert saved("metrics.json", "out")["loss"]["steps"] == list(range(5))
    locked.db.metrics.update_one({}, {"$set": {"guard.thinned": True}})
    assert "may not read" in command(capsys, "export", address, "--run", 1, "--out", "cut")[2]


def test_a_refusal_is_not_waited_out_and_its_upload_command_logs_in(
    locked, problems, caplog, capsys, monkeypatch
):
    def body(run):
        allow(locked, SACREDS_RIGHTS, "updateRole")
        return ordinary(run)

    observer = locked.observer(url=account(locked, GUARDS_RIGHTS))
    run_experiment(body, observer, GuardObserver(exit_wait_seconds=1e6))
    assert caplog.text.count("refuses this run's data") == 1 and "cannot write" not in caplog.text
    assert locked.db.runs.find_one(2)["status"] == "COMPLETED"
    written = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    assert b"hunter2" not in b"".join([caplog.text.encode(), *written])

    allow(locked, GUARDS_RIGHTS, "updateRole")
    monkeypatch.setenv(PASSWORD_VARIABLE, "hunter2")
    assert PASSWORD_VARIABLE in caplog.text and command(capsys, *upload_command(caplog))[0] == 0
    assert stored(locked.db, 2) == stored(locked.db, 1)


def test_a_view_that_the_server_refuses_keeps_its_stream(mongod, problems, caplog):
    mongod.db.create_collection("metrics", validator={"name": "accuracy"})
    run_experiment(ordinary, mongod.observer(), GuardObserver(exit_wait_seconds=1e6))
    assert caplog.text.count("sacred-guard:") == 1 and "cannot show" in caplog.text
    with open_mongo_run(mongod.address, 1) as run:
        assert run.entry["status"] == "COMPLETED" and "line ✓ 4" in run.entry["captured_out"]
        assert run.metrics()["loss"]["steps"] == list(range(5))


def test_a_password_is_shown_nowhere(locked, capsys):
    address = account(locked, GUARDS_RIGHTS)
    run_experiment(ordinary, locked.observer(url=address), GuardObserver(out="out"))
    code, *printed = command(capsys, "check", address, "--json", "--html", "page.html")
    refused = command(capsys, "check", address.replace("hunter2", "hunter22"))
    assert (code, refused[0]) == (3, 2) and "refused the login" in refused[2]
    written = [path.read_text() for path in Path().rglob("*") if path.is_file()]
    assert "hunter2" not in "".join([*printed, *refused[1:], *written])


@pytest.mark.parametrize(
    ("url", "options", "expected"),
    [
        ("mongodb://[::1]:7", {}, "mongodb://[::1]:7/db"),
        ("mongodb://%2Frun%2Fdb.sock", {}, "mongodb://%2Frun%2Fdb.sock/db"),
        (
            "mongodb://a%2Fb:hunter2@[::1]:7,[::1]:8/users?ssl=true&replicaSet=r%26s",
            {},
            "mongodb://a%2Fb@[::1]:7,[::1]:8/db?tls=true&replicaSet=r%26s&authSource=users",
        ),
        (
            "127.0.0.1:7",
            {"username": "ann", "password": "hunter2", "tlsAllowInvalidHostnames": False},
            "mongodb://ann@127.0.0.1:7/db?tls=true&tlsAllowInvalidHostnames=false&authSource=admin",
        ),
    ],
)
def test_the_upload_address_keeps_all_but_the_password(url, options, expected):
    with pymongo.MongoClient(url, connect=False, **options) as client:
        assert redact(login_address(client["db"])) == expected
    with pymongo.MongoClient(expected, connect=False, password="hunter2") as client:
        assert login_address(client["db"]) == expected


def test_reads_from_a_secondary_that_lags_cost_nothing(tmp_path_factory):
    def body(run):
        log(run, range(3))
        beat(run)
        wait_until(lambda: second.db.metrics.find_one({"steps": 2}))
        second.client.admin.command("fsync", lock=True)
        log(run, range(3, 6))
        print("the last line")

    first, second = (Mongod(tmp_path_factory.mktemp("set"), "--replSet", "rs") for _ in range(2))
    with first, second:
        hosts = [f"127.0.0.1:{server.port}" for server in (first, second)]
        members = [{"_id": 0, "host": hosts[0]}, {"_id": 1, "host": hosts[1]}]
        members[1] |= {"priority": 0, "votes": 0}
        first.client.admin.command("replSetInitiate", {"_id": "rs", "members": members})
        wait_until(lambda: first.client.admin.command("hello")["isWritablePrimary"])
        wait_until(lambda: second.client.admin.command("hello")["secondary"])
        options = {"replicaSet": "rs", "readPreference": "secondaryPreferred"}
        try:
            run_experiment(body, first.observer(**options), GuardObserver())
            assert first.db.metrics.find_one()["steps"] == list(range(6))
            assert first.db.runs.find_one()["captured_out"] == "the last line\n"
        finally:
            for server in first, second:  # A member takes 15 s to leave its set in good order.
                server.process.kill()


@contextlib.contextmanager
def read_only_working_folder():
    """Root may write anywhere, so root becomes another user for the while."""
    is_root = os.geteuid() == 0
    os.chmod(".", 0o555)
    if is_root:
        os.seteuid(NOBODY)
    try:
        yield
    finally:
        if is_root:
            os.seteuid(0)
        os.chmod(".", 0o755)


def without_files(run):
    log(run, range(3))
    print("so far")
    beat(run)
    run.info["best"] = 2


@pytest.mark.parametrize("has_temporary_folder", [True, False])
def test_no_writable_folder_is_needed(mongod, problems, monkeypatch, caplog, has_temporary_folder):
    run_experiment(without_files, mongod.observer())
    run_experiment(without_files, mongod.observer(), GuardObserver())  # It imports what is needed.
    if not has_temporary_folder:
        monkeypatch.setattr(tempfile, "tempdir", os.getcwd())
    with read_only_working_folder():
        run_experiment(without_files, mongod.observer(), GuardObserver())
    assert stored(mongod.db, 3) == stored(mongod.db, 1)
    assert caplog.text.count("cannot write an outbox") == (not has_temporary_folder)
    assert "internal error" not in caplog.text


def test_a_full_disk_keeps_nothing_from_the_server(mongod, problems):
    def body(run):
        with full_disk():
            log(run, range(30_000))
            beat(run)

    run_experiment(body, mongod.observer(), GuardObserver(outage_mb=0.001))
    assert mongod.db.metrics.find_one()["steps"] == list(range(30_000))


def test_what_neither_server_nor_folder_nor_memory_takes_is_listed(locked, problems, caplog):
    def body(run):
        allow(locked, SACREDS_RIGHTS, "updateRole")
        beat(run)
        wait_until(lambda: "cannot write an outbox" in caplog.text)
        log(run, range(10, 1000))

    Path("file").touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tempfile, "gettempdir", lambda: "file")
        guard = GuardObserver(outage_mb=0.001, spill_dir="file")
        run_experiment(body, locked.observer(url=account(locked, GUARDS_RIGHTS)), guard)
    assert "990 points of 'loss' between steps 10 and 999" in caplog.text
