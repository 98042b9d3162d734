"""Warnings and `on_finding` during a run. The monitor and the reporter share a fake clock."""

import os
import queue
import random

import pytest
from support.driven import DrivenRun, ReportedRun, holder

import sacred_guard
from sacred_guard.live.verdict import LiveVerdict
from sacred_guard.model import Site

LEARN = Site("learner", "learn", "train.py", 10, "")
LOAD = Site("code", "load_batch", "data.py", 41, "")


def train(run, minutes, extra_seconds=0.0, leaks=(), first=0):
    dice, lengths = random.Random(first), {each.name: each.length for each in run.memory.holders}
    for step in range(first * 60, (first + minutes) * 60):
        run.spend(dice.gauss(1, 0.02), LEARN)
        run.spend(0.05 + extra_seconds, LOAD)
        for name in leaks:
            run.memory.rss_bytes += 2e5
            lengths[name] = lengths.get(name, 0) + 2
        run.memory.holders = tuple(holder(*entry) for entry in lengths.items())
        run.log(step)


def test_each_new_or_much_worse_finding_is_told_once(monkeypatch, caplog):
    told = queue.SimpleQueue()
    run = ReportedRun(monkeypatch, quiet=False, on_finding=told.put)
    train(run, 30)
    assert not caplog.messages
    train(run, 40, extra_seconds=0.5, first=30)
    assert len(caplog.messages) == 1 and "load_batch" in told.get(timeout=60).culprit
    train(run, 40, extra_seconds=0.5, leaks=["frames"], first=70)
    assert "frames" in told.get(timeout=60).culprit
    train(run, 20, extra_seconds=5, first=110)
    run.finish()
    assert sum("slowdown: load_batch" in message for message in caplog.messages) == 2


def test_holders_whose_names_differ_by_a_digit_are_told_apart(monkeypatch, caplog):
    run = ReportedRun(monkeypatch, quiet=False)
    train(run, 10, leaks=["buffer1"])
    train(run, 40, leaks=["buffer1", "buffer2"], first=10)
    run.finish()
    assert [message.split()[2] for message in caplog.messages] == ["buffer1", "buffer2"]


@pytest.mark.parametrize("bytes_a_second, is_warned", [(20e6, True), (1e6, False)])
def test_only_a_leak_that_will_soon_fill_memory_is_told_at_once(
    monkeypatch, caplog, bytes_a_second, is_warned
):
    run = ReportedRun(monkeypatch, quiet=False)
    for step in range(150):
        run.memory.rss_bytes += bytes_a_second / 10
        run.memory.holders = (holder("frames", (run.memory.rss_bytes - 1e9) / 1e5),)
        run.spend(0.1, LEARN)
        run.log(step)
    run.finish()
    assert ("growth: frames" in caplog.text) == is_warned


def test_quiet_silences_the_warning_and_not_the_callback(monkeypatch, caplog):
    told = queue.SimpleQueue()
    run = ReportedRun(monkeypatch, on_finding=told.put)
    train(run, 20)
    train(run, 30, extra_seconds=1, first=20)
    run.finish()
    assert told.get(timeout=60).symptom == "slowdown" and not caplog.messages


def test_a_steady_run_is_never_warned_of(monkeypatch, caplog):
    run = ReportedRun(monkeypatch, quiet=False)
    train(run, 120)
    run.finish()
    assert not caplog.messages


def test_a_run_is_still_followed_once_its_folder_is_renamed(monkeypatch, caplog):
    run = ReportedRun(monkeypatch, quiet=False)
    train(run, 10)
    os.rename("out", "moved")
    train(run, 20, extra_seconds=1, first=10)
    run.finish("moved")
    assert "slowdown: load_batch" in caplog.text


def test_the_death_of_the_reporter_costs_one_line_and_no_record(monkeypatch, caplog):
    run = ReportedRun(monkeypatch, quiet=False)
    train(run, 1)
    run.inbox.close()
    train(run, 10, first=1)
    (timeline,) = run.finish()
    assert len(caplog.messages) == 1 and "the reporter has ended" in caplog.text
    assert sum(window.updates for window in timeline.windows) == 659


def test_a_reporter_that_cannot_start_costs_one_line(monkeypatch, caplog):
    monkeypatch.setattr("sys.frozen", True, raising=False)
    run = DrivenRun(monkeypatch, quiet=False)
    train(run, 10)
    (timeline,) = run.finish()
    assert len(caplog.messages) == 1 and "the reporter cannot start" in caplog.text
    assert sum(window.updates for window in timeline.windows) == 599


def test_a_steady_loss_that_was_found_harmless_is_judged_less_often_than_one_that_grows():
    live = LiveVerdict()
    live.note_look(100, "healthy", [])
    assert live.is_due(140, "worsening")
    assert not live.is_due(199, "steady_loss") and live.is_due(200, "steady_loss")


def test_on_finding_must_be_a_function_or_a_command_and_horizon_a_time():
    for setting in ({"on_finding": 3}, {"horizon": "soon"}):
        with pytest.raises(sacred_guard.InputError, match=next(iter(setting))):
            sacred_guard.install(**setting)
