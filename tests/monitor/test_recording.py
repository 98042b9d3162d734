"""What the journal holds of a run, driven by a fake clock."""

import os
import random
import shutil
import tempfile
import threading
from pathlib import Path

import pytest
from support import execute
from support.driven import DrivenRun, Optimizer, holder, step_seconds

from sacred_guard.model import Site
from sacred_guard.model.recorded.places import Frame
from sacred_guard.monitor import identity, schedule
from sacred_guard.monitor.recording import Recording
from sacred_guard.runtime import boundary
from sacred_guard.runtime.settings import Settings
from sacred_guard.system import machine

DAY = 86_400
LEARN = Site("learner", "learn", "train.py", 10, "Tensor.backward")
FINISH = Site("code", "finish", "train.py", 20, "")


@pytest.fixture
def run(monkeypatch):
    return DrivenRun(monkeypatch)


def total(timeline, field):
    return sum(getattr(window, field) for window in timeline.windows)


def test_what_comes_before_the_first_update_or_after_the_last_is_not_recorded(run):
    run.open("logs")
    run.spend(3_600)
    run.train(range(500), site=LEARN)
    run.memory.rss_bytes = 1e6
    for _ in range(30):
        run.spend(1, FINISH)
    (timeline,) = run.finish()
    assert {site for window in timeline.windows for site in window.sites} == {LEARN}
    assert step_seconds(timeline) == pytest.approx(0.01)
    assert timeline.windows[0].end == pytest.approx(0.25, abs=0.02)
    assert {snapshot.rss_bytes for snapshot in timeline.snapshots} == {1e9}


@pytest.mark.parametrize("updates", range(24, 30))
def test_the_last_updates_count_however_long_the_program_then_goes_on(run, updates):
    run.train(range(updates + 1))
    run.spend(30)
    (timeline,) = run.finish()
    assert total(timeline, "updates") == updates


def test_a_long_log_call_after_the_last_update_is_not_put_on_the_updates(run):
    run.train(range(110))
    run.spend(5)
    run.recording.cutter.add_call("SummaryWriter.add_figure", 5)
    (timeline,) = run.finish()
    assert not any(window.calls for window in timeline.windows)


def test_the_fallback_folder_keeps_out_of_git(monkeypatch):
    execute("git", "init")
    run = DrivenRun(monkeypatch, out="")
    run.train(range(600))
    assert run.finish(run.recording.folder) and not execute("git", "status", "--short").stdout


def test_the_last_resort_among_the_temporary_files_is_private(monkeypatch, tmp_path):
    Path("guard-runs").touch()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    run = DrivenRun(monkeypatch, out="")
    run.train(range(900))
    folder = run.recording.folder
    assert run.finish(folder) and folder.parent == tmp_path
    assert folder.stat().st_mode & 0o077 == 0


def test_a_probe_that_fails_takes_no_other_with_it(run, monkeypatch, problems):
    monkeypatch.setattr(machine, "steal_seconds", lambda: 1 / 0)
    run.train(range(500), site=LEARN)
    (timeline,) = run.finish()
    assert total(timeline, "updates") == 499 and timeline.snapshots
    assert "use of the machine" in timeline.problems[0]


def test_idle_time_is_a_pause(run):
    run.train(range(300))
    run.recording.cutter.pause()
    run.spend(500)
    run.train(range(300, 600))
    (timeline,) = run.finish()
    assert timeline.pauses == [pytest.approx((2.99, 500.01), abs=0.01)]
    assert (total(timeline, "updates"), total(timeline, "stalls")) == (598, 0)


def test_memory_is_read_within_long_updates(run):
    for epoch in range(12):
        for _ in range(50):
            run.spend(1)
        run.log(epoch)
    (timeline,) = run.finish()
    assert total(timeline, "updates") == 11 and len(timeline.snapshots) > 100


@pytest.mark.parametrize("every", [1, 10, 50])
@pytest.mark.parametrize("logs_first", [True, False])
def test_optimizer_steps_are_not_given_up_for_a_coarser_log_interval(run, every, logs_first):
    if logs_first:
        run.log(-every)
    run.train(range(5_000), optimizer=Optimizer(), every=every)
    (timeline,) = run.finish()
    assert total(timeline, "updates") > 4_700


def test_frames_lead_over_an_optimizer_that_steps_once_an_episode(run):
    optimizer, frames = Optimizer(), 0
    for length in range(40, 400):
        run.spend(length / 1_000)
        run.optimize(optimizer)
        run.log(frames := frames + length)
    (timeline,) = run.finish()
    assert {round(window.step_seconds, 5) for window in timeline.windows[3:]} == {0.001}


def test_a_long_episode_is_no_stall_and_a_checkpoint_is(run):
    frames = 0
    for episode in range(400):
        length = 500 if episode % 20 == 19 else 20
        run.spend(length / 1_000, LEARN)
        if episode % 100 == 50:
            run.spend(1, FINISH)
        run.log(frames := frames + length)
    (timeline,) = run.finish()
    assert (total(timeline, "stalls"), total(timeline, "stall_steps")) == (4, 80)
    assert sum(window.stall_sites.get(FINISH, 0) for window in timeline.windows) == 4


def test_a_week_stays_under_5_mb_and_names_what_goes_wrong_on_day_six(run):
    callers = tuple(Frame("main", "train.py", line) for line in range(4))
    usual = [Site("code", f"part{n}", "train.py", n, "Module.forward", callers) for n in range(60)]
    culprit, dice = Site("code", "deduplicate", "data.py", 41, ""), random.Random(0)
    labels = [f"SummaryWriter.add_scalar('metric{n}') at train.py:{n}" for n in range(30)]
    for step in range(7 * DAY // 600):
        is_sick = step * 600 > 5.5 * DAY
        for site, label in zip(dice.sample(usual, 20), labels):
            run.recording.cutter.add_call(label, dice.random() / 100)
            run.recording.call_lines[label] = site[1:4]
            run.monitor.builder.add_sample(run.recording.clock.last_tick, site, 9 + dice.random())
        run.memory.holders = tuple(holder(f"buffer{n}", step * n) for n in range(8))
        run.spend(540)
        run.spend(60, culprit if is_sick else usual[0])
        run.log(step)
    (timeline,) = run.finish()
    # Shorter updates would fill more windows with the same tables, up to this many.
    elapsed, most_windows = 0, 0
    while elapsed < 7 * DAY:
        elapsed, most_windows = elapsed + schedule.window_seconds(elapsed), most_windows + 1
    size = sum(path.stat().st_size for path in Path("out").iterdir())
    assert size / len(timeline.windows) * most_windows < 5e6
    seen = [window.end for window in timeline.windows if culprit in window.sites]
    assert seen[0] == pytest.approx(5.5 * DAY, abs=1_500) and len(seen) > 150
    assert timeline.snapshots[-1].holders[7] == holder("buffer7", 7 * step)


def test_the_journal_follows_a_folder_that_is_renamed(monkeypatch):
    run = DrivenRun(monkeypatch, out="")
    run.open("before")
    run.train(range(100))
    os.rename("before", "after")
    run.train(range(100, 600))
    (timeline,) = run.finish("after")
    assert total(timeline, "updates") == 599 and os.listdir() == ["after"]


@pytest.mark.parametrize("steps, folders", [(110, []), (600, ["guard-runs"])])
def test_a_removed_folder_stays_removed_and_a_run_that_goes_on_falls_back(
    monkeypatch, steps, folders
):
    run = DrivenRun(monkeypatch, out="")
    run.open("logs")
    run.train(range(100))
    shutil.rmtree("logs")
    run.train(range(100, steps))
    timelines = run.finish(run.recording.journal.process.job_folder)
    assert os.listdir() == folders
    assert [total(timeline, "updates") for timeline in timelines] == [599] * len(folders)


def test_a_working_folder_that_takes_no_journal_costs_one_warning(monkeypatch, caplog):
    Path("guard-runs").touch()
    Path("spare").mkdir()
    run = DrivenRun(monkeypatch, out="", spill_dir="spare")
    run.train(range(900))
    (timeline,) = run.finish(run.recording.folder)
    assert total(timeline, "updates") == 899
    assert len(caplog.messages) == 1 and "spare" in caplog.text


def test_an_internal_error_keeps_its_traceback(run, problems):
    run.train(range(100))
    with boundary.Boundary("dividing"):
        assert 1 / 0
    (timeline,) = run.finish()
    assert "internal error while dividing" in timeline.problems[0]
    assert "assert 1 / 0" in next(Path("out").iterdir()).read_text()


@pytest.mark.parametrize("seconds_of_loading", [0, 100])
def test_a_rank_is_learned_however_long_after_the_writer_was_opened(
    run, monkeypatch, seconds_of_loading
):
    run.open("logs")
    run.log(0)
    for _ in range(seconds_of_loading):
        run.spend(1)
    monkeypatch.setenv("MASTER_PORT", "29500")
    monkeypatch.setenv("RANK", "1")
    run.train(range(1, 200))
    assert [timeline.process.rank for timeline in run.finish()] == [1]


def test_two_threads_that_need_the_journal_at_once_make_only_one(monkeypatch):
    recording, identify = Recording(Settings(out="out")), identity.identify
    other = threading.Thread(target=lambda: recording.journal)

    def identify_slowly(*args, **kwargs):
        if threading.current_thread() is not other:
            other.start()
            other.join(0.2)  # It should be waiting for this thread.
        return identify(*args, **kwargs)

    monkeypatch.setattr(identity, "identify", identify_slowly)
    writer = recording.journal
    other.join()
    assert list(Path("out").iterdir()) == writer.paths
    writer.close()
    recording.abandon()
