"""Properties of the verdict, on seeded runs of 20 seconds to 30 days."""

import dataclasses
import re

import numpy as np
import pytest
from support import simulator
from support.replay import warnings_during
from support.simulator import DAY, HOUR, LOAD, MINUTE, Plan, healthy_plan, simulate

from sacred_guard.api.judging import judge

SHAPES = {
    "drift": simulator.drift,
    "step": simulator.step,
    "ramp": simulator.ramp,
    "spell": simulator.spell,
    "late drift": simulator.late_drift,
    "last hours": lambda size: simulator.step(size, at=0.98),
}
USUAL = Plan(updates=1_000, evaluate_every=80, evaluation_updates=8, warm_up=0.02)


def judged(plan, horizon=None):
    return judge("run", [simulate(plan).timeline], horizon)


def test_healthy_runs_are_not_flagged():
    assert [seed for seed in range(80) if judged(healthy_plan(seed)).findings] == []


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("guarded", [False, True])
def test_a_fault_is_found_with_its_onset_and_its_cost(shape, guarded):
    run = simulate(USUAL.but(fault=SHAPES[shape](2), guarded=guarded, updates=2_000))
    report = judge("run", [run.timeline])
    (finding,) = report.findings
    assert (report.verdict, finding.culprit) == (
        ("other", str(LOAD)) if guarded else ("unexplained", "cause unknown")
    )
    assert finding.evidence["onset_s"] == pytest.approx(run.onset_s, abs=0.06 * DAY)
    assert finding.evidence["lost_s"] == pytest.approx(run.lost_s, rel=0.25)
    assert ("ended_s" in finding.evidence) == (shape == "spell")


@pytest.mark.parametrize("shape", [None, "drift", "step", "spell"])
def test_scaling_time_or_adding_a_pause_leaves_a_clear_verdict(shape):
    plan = USUAL.but(fault=shape and SHAPES[shape](2))
    plans = [plan.but(seconds=seconds) for seconds in (10 * MINUTE, 3 * HOUR, 30 * DAY)]
    plans += [plan.but(pause_seconds=seconds, seed=seconds) for seconds in (HOUR * 5, 9 * DAY)]
    assert {judged(each).verdict for each in plans} == {"unexplained" if shape else "healthy"}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seed", [1, 2])
def test_a_larger_fault_is_never_found_less(shape, seed):
    sizes = (0, 0.1, 0.3, 1, 3, 20)
    found = [bool(judged(USUAL.but(fault=SHAPES[shape](s), seed=seed)).findings) for s in sizes]
    assert found == sorted(found) and found[-1] and not found[0]


def test_a_tenth_of_drift_over_a_day_is_found():
    assert all(judged(Plan(fault=simulator.drift(0.1), seed=seed)).findings for seed in range(10))


@pytest.mark.parametrize("shape", ["drift", "step"])
@pytest.mark.parametrize("updates", [8, 12, 40])
def test_a_few_long_updates_are_enough(shape, updates):
    plan = Plan(updates=updates, scatter=0.01, correlated=0.01)
    assert judged(plan.but(fault=SHAPES[shape](1))).verdict == "unexplained"
    assert judged(plan).verdict == "healthy"


@pytest.mark.parametrize("guarded", [False, True])
def test_stalls_that_grow_are_found_and_steady_ones_are_work(guarded):
    plan = Plan(evaluate_every=150, evaluation_updates=30, guarded=guarded)
    (finding,) = judged(plan.but(stall_growth=3)).findings
    assert finding.symptom == "stalls" and ("evaluate" in finding.culprit) == guarded
    steady = judged(plan)
    assert steady.verdict == "healthy" and "regular work" in steady.notes[0].summary


@pytest.mark.parametrize("epochs", [6, 9, 20])
def test_epochs_sorted_by_length_are_compared_with_each_other(epochs):
    plan = Plan(sorted_epochs=epochs, correlated=0.01)
    assert judged(plan).verdict == "healthy"
    assert judged(plan.but(fault=simulator.drift(1))).verdict == "unexplained"


def test_learning_that_starts_late_is_a_phase_and_hides_no_later_fault():
    plan = Plan(collection=0.4)
    run = judged(plan)
    assert run.verdict == "healthy" and "new work" in run.notes[0].summary
    sick = simulate(plan.but(fault=simulator.step(1, at=0.8)))
    (finding,) = judge("run", [sick.timeline]).findings
    assert finding.evidence["onset_s"] == pytest.approx(sick.onset_s, rel=0.05)


def test_learning_that_starts_with_a_long_gap_is_still_a_phase():
    timeline = simulate(Plan(collection=0.4, updates=400)).timeline
    windows = [
        dataclasses.replace(each, end=each.end + HOUR * (index >= 160))
        for index, each in enumerate(timeline.windows)
    ]
    assert windows[160].new_names
    windows[160] = dataclasses.replace(windows[160], seconds=HOUR, longest=HOUR)
    run = judge("run", [dataclasses.replace(timeline, windows=windows)])
    assert run.verdict == "healthy"
    assert {note.kind for note in run.notes} == {"pause", "phase_change"}


def test_a_phase_that_begins_within_a_block_is_no_slowdown_at_any_moment():
    timeline = simulate(healthy_plan(1623).but(guarded=False)).timeline
    begins = next(at for at, each in enumerate(timeline.windows[1:]) if each.new_names)
    for count in range(begins + 10, begins + 70, 3):
        so_far = dataclasses.replace(timeline, windows=timeline.windows[:count])
        assert not judge("run", [so_far]).findings


@pytest.mark.parametrize("seed", [22_874, 659_804_149])
def test_a_start_of_learning_that_the_fit_takes_for_a_slope_is_a_phase(seed):
    run = judged(healthy_plan(seed))
    assert run.verdict == "healthy" and "new work" in run.notes[0].summary


@pytest.mark.parametrize(("seed", "count"), [(659_802_252, 110), (659_802_305, 110)])
def test_no_part_of_a_warm_up_is_the_level_that_a_run_is_held_to(seed, count):
    timeline = simulate(healthy_plan(seed).but(guarded=True, sorted_epochs=0)).timeline
    so_far = dataclasses.replace(timeline, windows=timeline.windows[:count])
    assert not judge("run", [so_far]).findings


def test_a_step_at_the_end_of_a_warm_up_is_still_found():
    def fault(x):
        return np.where(x < 0.2, 0.5 - 2.5 * x, 0.4)

    assert judged(Plan(fault=fault)).verdict == "unexplained"


@pytest.mark.parametrize("seed", [1050, 1145])
def test_a_fluke_that_two_close_looks_agree_on_gives_no_warning(seed):
    assert warnings_during(simulate(healthy_plan(seed).but(guarded=True)).timeline) == []


@pytest.mark.parametrize(("size", "latest"), [(2, 0.1), (0.3, 0.2)])
def test_a_late_step_is_warned_of_soon_and_once(size, latest):
    run = simulate(Plan(fault=simulator.step(size, at=0.7), guarded=True))
    ((at, finding),) = warnings_during(run.timeline)
    assert finding.culprit == str(LOAD)
    assert 0 < at - run.onset_s < latest * run.onset_s


def test_a_rise_has_cost_something_even_after_a_quick_spell():
    def fault(x):
        return np.interp(x, [0.18, 0.4, 0.8], [0, -0.9, 1])

    plan = Plan(10 * MINUTE, updates=400, seed=345, fault=fault, scatter=0.014, correlated=0.286)
    (finding,) = judged(plan).findings
    assert finding.evidence["lost_s"] > MINUTE


def test_healthy_says_what_it_ruled_out_and_is_right_about_it():
    summary = judged(Plan(fault=simulator.drift(0.03), correlated=0.01, scatter=0.01)).summary
    assert 3 <= int(summary.partition("slowed by under ")[2].partition("%")[0]) <= 6


def test_a_forecast_has_a_range_that_holds_the_truth():
    plan = Plan(fault=simulator.drift(0.2), correlated=0.01)
    elapsed = simulate(plan).timeline.windows[-1].end
    run = judged(plan, horizon=2 * elapsed)
    low, high = map(float, re.search(r"add between (\S+) s and (\S+) s", run.summary).groups())
    added = 0.2 * run.pace.early_step_seconds  # As much again as in the run so far.
    assert low < added < high and run.remaining_s == pytest.approx(elapsed)
