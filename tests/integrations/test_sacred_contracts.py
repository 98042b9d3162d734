"""What programs, subclasses and other trackers do with stock Sacred works under the guard."""

import copy
import json
import os
import pickle
import shutil
import sys
import threading
from pathlib import Path

import cloudpickle
import pytest
from sacred.metrics_logger import MetricsLogger
from sacred.observers import FileStorageObserver, RunObserver
from sacred.run import Run
from support import RUN, beat, run_experiment, run_guarded, saved, values_of, wait_until
from support.forked import in_child

import sacred_guard
from sacred_guard import GuardObserver


def log(run, steps):
    for step in steps:
        run.log_scalar("loss", step, step)


class SameFolder(FileStorageObserver):
    def _make_run_dir(self, _id):
        self.dir = str(RUN)
        RUN.mkdir(parents=True, exist_ok=True)


def attempt(steps, *, then=None):
    def body(run):
        log(run, steps)
        print("from", steps[0])
        return then and then(run)

    run_experiment(body, SameFolder("runs"), GuardObserver())


def test_a_run_that_resumes_in_its_old_folder_goes_on_from_there():
    attempt(range(3))
    attempt(range(3, 6))
    assert values_of("loss") == list(range(6)) and saved("cout.txt") == "from 0\nfrom 3\n"


def test_resuming_keeps_what_a_killed_attempt_had_only_in_its_log():
    def killed(run):
        beat(run)
        (RUN / "metrics.json").unlink()  # As if it had not been joined yet.
        os.kill(os.getpid(), 9)

    assert in_child(".", lambda: attempt(range(3), then=killed)) == -9
    attempt(range(3, 6))
    assert values_of("loss") == list(range(6))


def test_a_damaged_file_of_an_earlier_attempt_is_kept_aside(problems):
    RUN.mkdir(parents=True)
    (RUN / "metrics.json").write_text('{"loss": {"steps": [1, 2')
    attempt(range(2))
    (kept,) = (RUN / "guard").glob("metrics.json.*")
    assert values_of("loss") == [0, 1] and kept.read_text() == '{"loss": {"steps": [1, 2'
    assert "was not valid" in " ".join(problems.values())


def test_the_files_are_whole_when_completed_event_reads_them():
    seen = []

    class Summarising(FileStorageObserver):
        def completed_event(self, stop_time, result):
            seen.append((values_of("loss")[-1], saved("info.json"), saved("cout.txt")))
            super().completed_event(stop_time, result)
            seen.append(saved("run.json")["status"])

    def body(run):
        log(run, range(30_000))
        run.info["best"] = 1
        print("done")

    run_experiment(body, Summarising("runs"), GuardObserver())
    assert seen == [(29_999, {"best": 1}, "done\n"), "COMPLETED"]


def test_a_later_observer_finds_each_beat_on_disk():
    pairs = []

    class Uploader(RunObserver):
        def log_metrics(self, metrics_by_name, info):
            if metrics_by_name:
                pairs.append((metrics_by_name["loss"]["values"][-1], values_of("loss")[-1]))

    def body(run):
        for step in range(3):
            log(run, [step])
            wait_until(lambda step=step: len(pairs) > step)

    run_guarded(body, Uploader(), beat=0.01)
    assert pairs == [(0, 0), (1, 1), (2, 2)]


@pytest.mark.parametrize("watch_only", [False, True])
@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, pickle.dumps, cloudpickle.dumps])
def test_a_copy_of_an_observer_writes_where_it_is_told(duplicate, watch_only):
    def body(run):
        twin = duplicate(run.observers[-1])
        twin = pickle.loads(twin) if isinstance(twin, bytes) else twin
        twin.dir = "."
        twin.save_json({"twin": True}, "run.json")

    run_guarded(body, settings={"watch_only": watch_only})
    assert saved("run.json", ".") == {"twin": True} and "twin" not in saved("run.json")


def test_no_patch_outlives_a_run():
    before = dict(vars(FileStorageObserver))
    run = run_guarded(lambda run: log(run, [1]))
    assert dict(vars(FileStorageObserver)) == before
    assert not {"_emit_heartbeat", "_safe_call"} & vars(run).keys()


@pytest.mark.parametrize(
    ("owner", "method"),
    [(FileStorageObserver, "log_metrics"), (MetricsLogger, "log_scalar_metric")],
)
def test_a_method_that_a_tracker_has_wrapped_is_still_called(monkeypatch, owner, method):
    calls, original = [], getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda *a, **k: calls.append(1) or original(*a, **k))
    run_guarded(lambda run: log(run, [7]))
    assert calls == [1] and values_of("loss") == [7]


def test_a_heartbeat_that_a_tracker_has_wrapped_is_left_to_it(monkeypatch, problems):
    calls, original = [], Run._emit_heartbeat
    monkeypatch.setattr(Run, "_emit_heartbeat", lambda run: calls.append(1) or original(run))
    run_guarded(lambda run: log(run, [7]))
    assert calls == [1] and values_of("loss") == [7] and "a changed heartbeat" in problems


def test_an_observer_that_is_hooked_in_mid_run_goes_on_where_the_guard_stopped():
    def body(run):
        observer = run.observers[-1]
        log(run, range(100))
        print("before" * 100)
        run._get_captured_output()
        observer.heartbeat_event = observer.heartbeat_event
        log(run, [100])
        print("after")

    run_guarded(body, settings={"output_tail_chars": 10})
    assert values_of("loss") == list(range(101))
    assert saved("cout.txt") == "before" * 100 + "\nafter\n"


def test_output_is_captured_through_another_librarys_stream():
    class Wrapper:
        def __init__(self, stream):
            self.write, self.flush = stream.write, stream.flush

    class Wrapping(RunObserver):
        def started_event(self, **_):
            sys.stdout = Wrapper(sys.stdout)

    run_guarded(lambda run: print("seen"), Wrapping())
    assert saved("cout.txt") == "seen\n"


def test_points_that_spill_while_the_folder_is_being_renamed_are_kept():
    def body(run):
        observer = run.observers[-1]
        print("before")
        beat(run)
        os.rename(observer.dir, "runs/named")
        log(run, range(1_000))
        print("between")
        run._get_captured_output()
        observer.dir = "runs/named"

    run_guarded(body, settings={"pending_points": 10})
    assert values_of("loss", "runs/named") == list(range(1_000)) and not RUN.exists()
    assert saved("cout.txt", "runs/named") == "before\nbetween\n"


@pytest.mark.parametrize("change", ["hooked", "removed"])
def test_an_observer_that_leaves_the_guard_as_its_folder_is_renamed_keeps_its_points(change):
    def body(run):
        observer = run.observers[-1]
        log(run, range(3))
        beat(run)
        if change == "hooked":
            stock = observer.log_metrics
            observer.log_metrics = lambda *arguments, **named: stock(*arguments, **named)
        else:
            run.observers.remove(observer)
        observer.dir = shutil.move(observer.dir, "runs/named")
        log(run, [3])

    run_guarded(body)
    assert values_of("loss", "runs/named") == list(range(4 if change == "hooked" else 3))
    assert not list(Path("runs/named/guard").glob("*.log"))


def test_snapshot_the_output_keeps_no_point_from_an_observer_that_is_added_before_the_beat():
    heard = []

    class Listener(RunObserver):
        def log_metrics(self, metrics_by_name, info):
            heard.extend(metrics_by_name["loss"]["values"])

    def body(run):
        log(run, range(3))
        run._get_captured_output()
        run.observers.append(Listener())

    run_guarded(body)
    assert heard == values_of("loss") == [0, 1, 2]


def test_points_go_into_the_empty_columns_of_a_file_that_was_taken_over():
    def body(run):
        empty = {"steps": [], "values": [], "timestamps": []}
        (RUN / "metrics.json").write_text(json.dumps({"loss": empty}))
        beat(run)
        log(run, range(2))

    run_guarded(body)
    assert values_of("loss") == saved("metrics.json")["loss"]["steps"] == [0, 1]


def test_removing_the_guards_own_folder_loses_nothing():
    def body(run):
        log(run, [1])
        beat(run)
        (RUN / "guard").rename("elsewhere")
        shutil.rmtree("elsewhere", ignore_errors=True)
        log(run, [2])

    run_guarded(body)
    assert values_of("loss") == [1, 2]


def test_a_removed_folder_is_no_outage_and_touches_no_other(problems):
    def body(run):
        beat(run)
        Path("runs").rename("removed")
        log(run, range(5))

    run_guarded(body, FileStorageObserver("kept"), settings={"exit_wait_seconds": 1e6})
    assert values_of("loss", "kept/1") == list(range(5)) and not Path("runs").exists()
    assert not any(place.startswith("outage") for place in problems)


def test_what_was_logged_is_on_disk_when_the_process_replaces_itself():
    def body(run):
        log(run, range(3))
        with pytest.raises(FileNotFoundError):
            os.execv("no such program", ["none"])
        log(run, [3])
        os.execv(shutil.which("true"), ["true"])

    def program():
        sacred_guard.install()
        run_experiment(body, FileStorageObserver("runs"))

    assert in_child(".", program) == 0
    assert values_of("loss") == [0, 1, 2, 3]


def test_a_stuck_observer_does_not_cost_the_others_their_last_beat(problems):
    entered, may_go_on = threading.Event(), threading.Event()

    class Stuck(RunObserver):
        priority = 100

        def heartbeat_event(self, **_):
            entered.set()
            may_go_on.wait()

    def body(run):
        entered.wait()
        log(run, [1])

    run = run_guarded(body, Stuck(), beat=0.01, settings={"exit_wait_seconds": 0})
    may_go_on.set()
    run._heartbeat.join()
    assert values_of("loss") == [1] and "last beat" in problems
    assert json.loads((RUN / "run.json").read_text())["status"] == "COMPLETED"


def test_the_program_sees_only_sacreds_own_thread():
    def body(run):
        log(run, range(30_000))
        beat(run)
        return {*threading.enumerate()} - before == {run._heartbeat}

    before = set(threading.enumerate())
    assert run_guarded(body).result
