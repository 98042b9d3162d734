"""What was not measured is said, and a run is not healthy if that could hide a fault."""

import dataclasses
import sys

import pytest
from support.driven import DrivenRun

import sacred_guard
from sacred_guard.api.judging import judge
from sacred_guard.model import MemorySnapshot, Site
from sacred_guard.monitor.heap import all_objects
from sacred_guard.runtime import boundary

WORK = Site("code", "work", "train.py", 7, "")


def fail(*_):
    raise RuntimeError("broken (on purpose)")


def checked(run):
    run.finish()
    return sacred_guard.check("out").runs[0]


@pytest.mark.parametrize(("works_for", "verdict"), [(0, "too_short"), (2_800, "healthy")])
def test_a_run_whose_memory_was_not_read_is_not_healthy(monkeypatch, problems, works_for, verdict):
    run = DrivenRun(monkeypatch)
    run.train(range(works_for))
    monkeypatch.setattr(run.memory, "read", fail)
    run.train(range(works_for, 3_000))
    result = checked(run)
    assert result.verdict == verdict and "measuring failed: memory." in result.summary


@pytest.mark.parametrize(("later", "verdict"), [(0.01, "healthy"), (0.05, "too_short")])
def test_an_early_step_is_no_phase_if_the_sampler_failed(monkeypatch, problems, later, verdict):
    run = DrivenRun(monkeypatch)
    with boundary.Boundary("sampling the stack"):
        fail()
    run.train(range(1_500))
    run.train(range(1_500, 2_100), later)
    result = checked(run)
    assert result.verdict == verdict and "which lines take the time" in result.summary


def test_a_run_with_a_finding_has_its_blind_spot_as_a_note(monkeypatch, problems):
    run = DrivenRun(monkeypatch)
    with boundary.Boundary("hearing from workers"):
        fail()
    for step in range(1_500):
        run.train([step], 0.01 + step / 50_000, site=WORK)
    result = checked(run)
    assert result.verdict == "other" and "blind_spot" in [note.kind for note in result.notes]


def test_an_error_that_costs_no_measurement_is_no_blind_spot(monkeypatch, problems):
    run = DrivenRun(monkeypatch)
    with boundary.Boundary("publishing curves"):
        fail()
    run.train(range(3_000))
    result = checked(run)
    assert result.verdict == "healthy" and "Not judged" not in result.summary


@pytest.mark.parametrize(("gain", "verdict"), [(0, "healthy"), (8e6, "too_short")])
def test_a_heap_that_is_too_large_is_said_and_may_hide_a_leak(monkeypatch, gain, verdict):
    monkeypatch.setattr(boundary, "skipped", set())
    monkeypatch.setattr(sys, "getallocatedblocks", lambda: 10**8)
    run = DrivenRun(monkeypatch)
    all_objects.count_types()
    run.train(range(3_000))
    (timeline,) = run.finish()
    snapshots = [MemorySnapshot(t, t, 1e9 + gain * t / 30, free_bytes=8e9) for t in range(30)]
    timeline = dataclasses.replace(timeline, snapshots=snapshots)
    result = judge("run", [timeline])
    assert result.verdict == verdict and "too large to search" in result.summary
    assert not result.problems
    assert judge("run", [dataclasses.replace(timeline, blind_spots=())]).verdict == "healthy"
