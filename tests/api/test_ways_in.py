"""The observer and the patch; settings; and the guard's own failures."""

import os
import sys
from pathlib import Path

import pytest
import sacred
from sacred.observers import FileStorageObserver
from sacred.run import Run
from support import (
    EXPERIMENT,
    RUN,
    beat,
    execute,
    run_experiment,
    run_guarded,
    saved,
    script,
    values_of,
    wait_until,
)

import sacred_guard
from sacred_guard import GuardedFileStorageObserver, GuardObserver, InputError
from sacred_guard.monitor.thread import Monitor
from sacred_guard.runtime.settings import Settings

LOGS_A_POINT = """
@ex.main
def train(_run):
    _run.log_scalar("loss", 0.5)
ex.run()
"""


def log_a_point(run):
    run.log_scalar("loss", 0.5)


def journals(folder=RUN / "guard"):
    return list(Path(folder).glob("journal-*.jsonl"))


def was_fixed():
    return (RUN / "guard/owner.json").exists()


@pytest.mark.parametrize("order", [1, -1])
def test_the_patch_works_in_any_import_order(order):
    execute(
        sys.executable, script(*["import sacred_guard.patch", EXPERIMENT][::order], LOGS_A_POINT)
    )
    assert was_fixed() and values_of("loss") == [0.5]


def test_the_patch_imports_no_library_and_starts_no_tracing():
    unwanted = ("sacred", "torch", "tensorboard", "tensorboardX", "jinja2", "numpy")
    program = (
        "import sacred_guard.patch, sys, tracemalloc\n"
        f"print([name for name in {unwanted} if name in sys.modules], tracemalloc.is_tracing())"
    )
    assert execute(sys.executable, "-c", program).stdout == "[] False\n"


def test_an_observer_guards_its_own_experiment_only():
    run_guarded(log_a_point)
    run_experiment(log_a_point, FileStorageObserver("other"))
    assert was_fixed() and not Path("other/1/guard").exists()


def test_every_way_in_at_once_guards_the_run_once():
    sacred_guard.install()
    run_experiment(
        log_a_point, GuardedFileStorageObserver("runs"), GuardObserver(), GuardObserver()
    )
    assert len(journals()) == 1 and values_of("loss") == [0.5]


def test_the_fixed_observer_works_alone():
    run_experiment(log_a_point, GuardedFileStorageObserver("runs"))
    assert was_fixed() and values_of("loss") == [0.5]


def test_uninstall_restores_everything():
    before = dict(vars(Run)), os._exit, list(sys.meta_path)
    sacred_guard.install()
    sacred_guard.install()
    assert vars(Run)["_emit_started"] is not before[0]["_emit_started"]
    sacred_guard.uninstall()
    assert (dict(vars(Run)), os._exit, sys.meta_path) == before
    run_experiment(log_a_point, FileStorageObserver("runs"))
    assert not (RUN / "guard").exists()


def test_uninstall_in_mid_run_loses_nothing():
    def body(run):
        log_a_point(run)
        sacred_guard.uninstall()
        log_a_point(run)

    sacred_guard.install()
    run_experiment(body, FileStorageObserver("runs"))
    assert values_of("loss") == [0.5, 0.5]


def test_a_patch_on_top_survives_uninstall(monkeypatch):
    monkeypatch.setattr(Run, "_emit_started", Run._emit_started)
    sacred_guard.install()
    guarded = Run._emit_started
    Run._emit_started = theirs = lambda run: guarded(run)
    sacred_guard.uninstall()
    run_experiment(log_a_point, FileStorageObserver("runs"))
    assert Run._emit_started is theirs and not (RUN / "guard").exists()


def test_off_turns_everything_off(monkeypatch):
    monkeypatch.setenv("SACRED_GUARD", "off")
    sacred_guard.install()
    run_guarded(lambda run: (sacred_guard.update(), log_a_point(run)))
    assert values_of("loss") == [0.5] and not list(Path().rglob("journal-*"))


def test_watch_only_leaves_the_files_to_sacred():
    run_guarded(log_a_point, settings={"watch_only": True})
    assert journals() and not was_fixed() and values_of("loss") == [0.5]


def test_an_unknown_sacred_is_only_watched(monkeypatch, problems):
    monkeypatch.setattr(sacred, "__version__", "0.9.0")
    run_guarded(log_a_point)
    assert not was_fixed() and values_of("loss") == [0.5]
    assert list(problems.values()) == [
        "sacred 0.9.0 is not a version that this release knows, so it is only watched"
    ]


def test_an_internal_error_is_logged_once_and_reported(monkeypatch, problems, caplog):
    calls = []

    def broken(self, now):
        calls.append(1)
        raise ZeroDivisionError("planted")

    def body(run):
        log_a_point(run)
        wait_until(lambda: len(calls) > 1)
        beat(run)
        return 7

    monkeypatch.setattr(Monitor, "_round", broken)
    assert run_guarded(body).result == 7 and values_of("loss") == [0.5]
    assert caplog.text.count("planted") == 1
    assert "planted" in sacred_guard.check(RUN).runs[0].problems[0]


def test_a_keyword_wins_over_a_variable(monkeypatch):
    monkeypatch.setenv("SACRED_GUARD_PENDING_POINTS", "5")
    assert (Settings.load().pending_points, Settings.load(pending_points=7).pending_points) == (
        5,
        7,
    )


def test_a_bad_keyword_raises_and_a_bad_variable_does_not_stop_training(monkeypatch, problems):
    with pytest.raises(InputError, match="at least 1"):
        GuardObserver(pending_points=0)
    with pytest.raises(TypeError, match="unknown setting"):
        sacred_guard.install(watchonly=True)
    monkeypatch.setenv("SACRED_GUARD_OUTAGE_MB", "lots")
    run_guarded(log_a_point)
    assert saved("run.json")["status"] == "COMPLETED" and "SACRED_GUARD_OUTAGE_MB" in problems
