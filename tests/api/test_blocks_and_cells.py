"""`watch()`, and `%%guard` in a real kernel."""

import gc
import os
import sys
import time
from pathlib import Path

import nbclient
import pytest
from nbformat import v4
from sacred.run import Run
from support import wait_until

import sacred_guard
from sacred_guard.runtime import threads

LOOP = """
import time, sacred_guard
def train(leak, updates=250):
    kept = []
    for _ in sacred_guard.track(range(updates)):
        time.sleep(0.02)
        if leak:
            kept.append(b"x" * 400_000 + bytes(1))
"""


def make_updates(count):
    for _ in sacred_guard.track(range(count)):
        time.sleep(0.005)


def updates_in(report):
    return sum(window.updates for window in report.runs[0].timeline.windows)


def state_of_the_process():
    hooks = list(sys.meta_path), list(gc.callbacks), sys.gettrace(), sys.getswitchinterval()
    return dict(vars(Run)), os._exit, os.execv, dict(os.environ), hooks, os.listdir()


def test_a_block_leaves_nothing_behind_even_when_it_raises():
    before, threads_before = state_of_the_process(), set(threads.running)
    with pytest.raises(ZeroDivisionError), sacred_guard.watch() as watched:
        make_updates(50)
        raise ZeroDivisionError
    assert state_of_the_process() == before
    wait_until(lambda: set(threads.running) <= threads_before)
    assert updates_in(watched.report) == 49  # The first mark only starts the clock.


def test_a_block_in_a_guarded_process_sees_its_own_updates_and_keeps_the_guard():
    sacred_guard.install(out="out")
    guarded = Run._emit_started
    make_updates(30)
    with sacred_guard.watch() as watched:
        make_updates(60)
    make_updates(30)
    assert Run._emit_started is guarded
    assert updates_in(watched.report) == 59


def test_an_install_within_a_block_outlasts_it():
    stock = Run._emit_started
    with sacred_guard.watch():
        sacred_guard.install()
    assert Run._emit_started is not stock


def test_the_report_waits_for_the_end_of_the_block():
    with sacred_guard.watch() as watched, pytest.raises(RuntimeError, match="has ended"):
        _ = watched.report
    assert watched.report.verdict == "too_short"


def test_a_block_runs_unwatched_when_the_guard_is_off(monkeypatch):
    monkeypatch.setenv("SACRED_GUARD", "off")
    with sacred_guard.watch() as watched:
        make_updates(30)
    assert watched.report.verdict == "too_short" and updates_in(watched.report) == 0


def test_a_block_with_an_out_folder_can_be_checked_later():
    with sacred_guard.watch(out="out") as watched:
        make_updates(50)
    assert updates_in(sacred_guard.check("out")) == updates_in(watched.report) > 0


def outputs_of(*sources):
    book = v4.new_notebook(cells=list(map(v4.new_code_cell, sources)))
    resources = {"metadata": {"path": os.getcwd()}}
    nbclient.NotebookClient(book, allow_errors=True, resources=resources).execute()
    return [cell.outputs for cell in book.cells]


def test_each_guarded_cell_shows_its_own_report():
    _, _, leaking, clean, failing, misused = outputs_of(
        "%load_ext sacred_guard",
        LOOP,
        "%%guard\ntrain(True)",
        "%%guard watch_only=on\nanswer = 42\ntrain(False, 30)\nanswer",
        "%%guard\nprint(answer)\n1 / 0",
        "%%guard wrong=1\nprint('ran')",
    )
    assert "kept (list" in leaking[-1].data["text/html"]
    assert "kept (list" in leaking[-1].data["text/plain"]
    assert "kept (list" not in clean[0].data["text/plain"]
    assert clean[1].data["text/plain"] == "42"
    assert [each.output_type for each in failing] == ["stream", "display_data", "error"]
    assert failing[0].text == "42\n" and ", line 3" in failing[2].traceback[-2]
    assert "unknown setting 'wrong'" in str(misused) and "ran\\n" not in str(misused)
    assert not list(Path().rglob("journal-*"))


def test_the_time_between_cells_is_not_an_update():
    outputs_of(
        f"{LOOP}\nsacred_guard.install(out='out')",
        "train(False, 30)",
        "time.sleep(1)",
        "train(False, 30)",
        "sacred_guard.uninstall()",
    )
    timeline = sacred_guard.check("out").runs[0].timeline
    assert [seconds > 1 for _, seconds in timeline.pauses] == [True]
    assert sum(window.updates for window in timeline.windows) == 58
