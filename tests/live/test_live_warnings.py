"""Warnings and `on_finding` during a run, driven by a fake clock."""

import queue
import random

import pytest
from support.driven import DrivenRun, holder

import sacred_guard
from sacred_guard.model import Process, Site, Window
from sacred_guard.monitor.live import LiveVerdict

LEARN = Site("learner", "learn", "train.py", 10, "")
LOAD = Site("code", "load_batch", "data.py", 41, "")


def train(run, minutes, extra_seconds=0.0, leaked=0, first=0):
    dice = random.Random(first)
    for step in range(first * 60, (first + minutes) * 60):
        run.spend(dice.gauss(1, 0.02), LEARN)
        run.spend(0.05 + extra_seconds, LOAD)
        if leaked:
            run.memory.rss_bytes += leaked * 1e5
            run.memory.holders = (holder("frames", (run.memory.rss_bytes - 1e9) / 1e5),)
        run.log(step)


def test_each_new_or_much_worse_finding_is_told_once(monkeypatch, caplog):
    told = queue.SimpleQueue()
    run = DrivenRun(monkeypatch, quiet=False, on_finding=told.put)
    train(run, 30)
    assert not caplog.messages
    train(run, 40, extra_seconds=0.5, first=30)
    assert len(caplog.messages) == 1 and "load_batch" in told.get(timeout=60).culprit
    train(run, 40, extra_seconds=0.5, leaked=5, first=70)
    assert "frames" in told.get(timeout=60).culprit
    train(run, 20, extra_seconds=5, first=110)
    run.finish()
    assert sum("slowdown: load_batch" in message for message in caplog.messages) == 2


def test_quiet_silences_the_warning_and_not_the_callback(monkeypatch, caplog):
    told = queue.SimpleQueue()
    run = DrivenRun(monkeypatch, on_finding=told.put)
    train(run, 20)
    train(run, 30, extra_seconds=1, first=20)
    run.finish()
    assert told.get(timeout=60).symptom == "slowdown" and not caplog.messages


def test_a_steady_run_is_never_warned_of(monkeypatch, caplog):
    run = DrivenRun(monkeypatch, quiet=False)
    train(run, 180)
    run.finish()
    assert not caplog.messages


def test_a_steady_loss_that_was_found_harmless_is_judged_less_often_than_one_that_grows():
    live = LiveVerdict()
    live.add(Process("job", "host", 1, 0))
    for second in range(1, 101):
        live.add(Window(second, 1, 100, 100))
    assert live.look(100, None) == []
    assert live.is_due(140, is_amiss=True, is_worsening=True)
    assert not live.is_due(199, is_amiss=True, is_worsening=False)
    assert live.is_due(200, is_amiss=True, is_worsening=False)


def test_on_finding_must_be_a_function_and_horizon_a_time():
    for setting in ({"on_finding": "print"}, {"horizon": "soon"}):
        with pytest.raises(sacred_guard.InputError, match=next(iter(setting))):
            sacred_guard.install(**setting)
