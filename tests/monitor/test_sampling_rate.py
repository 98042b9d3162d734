"""How densely stacks are sampled."""

import pytest

from sacred_guard.model import Site, Window
from sacred_guard.model.recorded.places import Purpose
from sacred_guard.monitor.sampling.rate import SamplingRate

WRITE = Site("logging", "train", "train.py", 30, "logging Logger.info")
USUAL = {"end": 0, "seconds": 1, "updates": 100, "steps": 100, "probe": 1e-4}


def rate_after(seconds, since=3, something_grows=False, **changed):
    rate = SamplingRate(40)
    for second in range(seconds):
        is_late = second > since
        rate.note(Window(**USUAL | (changed if is_late else {})), something_grows and is_late)
    return rate.hz


@pytest.mark.parametrize("amiss", [{"steps": 75}, {"stall_seconds": 0.2}, {"sites": {WRITE: 0.2}}])
def test_sampling_is_dense_for_a_while_when_something_goes_amiss_at_any_age(amiss):
    assert rate_after(8, **amiss) == rate_after(3_005, since=3_000, **amiss) == 40
    assert rate_after(200, **amiss) < 4


def test_a_large_saving_is_sampled_densely_only_while_the_run_is_young():
    save = WRITE._replace(kind="io", purpose=Purpose("checkpoint"))
    assert rate_after(8, since=0, sites={save: 0.5}) == 40
    assert rate_after(30, since=0, sites={save: 0.5}) == rate_after(8, sites={save: 0.1}) == 4


def test_any_sign_of_anomaly_detection_is_sampled_densely_since_most_of_its_cost_is_unseen():
    trace = WRITE._replace(kind="learner", purpose=Purpose("forward", "anomaly_trace"))
    assert rate_after(8, since=0, sites={trace: 0.03}) == 40
    assert rate_after(30, since=0, sites={trace: 0.03}) == 4


def test_a_container_that_grows_and_costs_no_time_yet_gets_half_the_rate():
    assert rate_after(8, something_grows=True) == 20
    assert rate_after(3_005, since=3_000, something_grows=True) == 20
    assert rate_after(200, something_grows=True) < 4


@pytest.mark.parametrize(("share", "dense_until"), [(0.8, 6), (0.2, 11)])
def test_steady_stalls_are_sampled_densely_only_until_their_lines_are_known(share, dense_until):
    assert rate_after(dense_until, stall_seconds=share) == 40
    assert rate_after(dense_until + 3, stall_seconds=share) == 4
    assert rate_after(dense_until + 3, stall_seconds=share, steps=75) > 30


@pytest.mark.parametrize("power", [0.4, 0.7, 1])
@pytest.mark.parametrize(("own_slowdown", "is_worsening"), [(1, False), (1.3, True)])
def test_a_machine_whose_speed_swings_neither_makes_nor_hides_a_slowdown(
    power, own_slowdown, is_worsening
):
    rate, answers = SamplingRate(40), []
    for second in range(60):
        machine = 1.8 if second // 7 % 2 else 1
        steps = 100 / machine**power / (own_slowdown if second >= 31 else 1)
        rate.note(Window(**USUAL | {"steps": steps, "probe": machine * 1e-4}), False)
        answers.append(rate.is_worsening)
    assert answers[:31] == [False] * 31
    assert answers[33:] == [is_worsening] * 27


def test_a_rise_so_large_that_every_window_shows_it_gets_fewer_windows():
    assert rate_after(8, steps=10) == 40
    assert rate_after(8, steps=5) == pytest.approx(20)
    assert rate_after(8, steps=0.1) == 4


@pytest.mark.parametrize(("job_cpu", "is_searched"), [(0.9, True), (None, True), (0.02, False)])
def test_containers_are_searched_for_a_slowdown_unless_the_job_only_waits(job_cpu, is_searched):
    rate = SamplingRate(40)
    for steps in (100, 100, 100, 50, 50, 50):
        rate.note(Window(**USUAL | {"steps": steps, "job_cpu": job_cpu}), False)
    assert rate.is_worsening
    assert rate.is_slower == is_searched


def test_a_slow_moment_is_neither_sampled_densely_nor_searched_for_a_container():
    rate, answers = SamplingRate(40), []
    for steps in [25] * 20 + [10] * 4 + [25] * 4:
        rate.note(Window(**USUAL | {"seconds": 0.25, "steps": steps}), False)
        answers.append((rate.hz, rate.is_slower))
    assert set(answers[20:]) == {(4, False)}


def test_a_steady_run_or_a_slower_machine_is_left_alone():
    assert rate_after(8) == rate_after(8, steps=75, probe=2e-4) == 4
    assert rate_after(600) == 1


@pytest.mark.parametrize(("job_cpu", "hz"), [(0.02, 4), (1, 40)])
def test_a_pace_that_a_faster_machine_leaves_alone_is_suspect_only_if_the_job_computes(job_cpu, hz):
    rate = SamplingRate(40)
    for probe in [2e-4] * 4 + [1e-4] * 4:
        rate.note(Window(**USUAL | {"probe": probe, "job_cpu": job_cpu}), False)
    assert rate.hz == hz


@pytest.mark.parametrize("steps_in_first", [10, 10_000])
@pytest.mark.parametrize(("later_steps", "is_worsening"), [(100, False), (60, True)])
def test_one_long_first_window_neither_hides_nor_makes_a_slowdown(
    steps_in_first, later_steps, is_worsening
):
    rate = SamplingRate(40)
    rate.note(Window(**USUAL | {"seconds": 30, "steps": steps_in_first}), False)
    for steps in [100] * 4 + [later_steps] * 5:
        rate.note(Window(**USUAL | {"steps": steps}), False)
    assert rate.is_worsening == is_worsening


@pytest.mark.parametrize(("share", "samples"), [(1, 20), (0.9, 30), (0.7, 50), (0.5, 60)])
def test_the_baseline_ends_once_the_shares_of_the_lines_are_known(share, samples):
    first, second = (Site("code", "train", "train.py", line, "") for line in (1, 2))
    sites = {first: 0.25 * share, second: 0.25 * (1 - share)}
    rate, taken = SamplingRate(40), 0
    while rate.hz > 4:
        rate.note(Window(**USUAL | {"seconds": 0.25, "stack_samples": 5, "sites": sites}), False)
        taken += 5
    assert taken == samples and rate.is_calm


def test_an_overdue_update_is_sampled_densely_only_at_first():
    rate = SamplingRate(40)
    for _ in range(4):
        rate.note(Window(**USUAL | {"sites": {WRITE: 0.2}}), False)
    rate.note_overdue(2)
    assert rate.hz == 40
    rate.note_overdue(4)
    assert rate.hz == 4
    rate.note(Window(**USUAL), False)
    assert rate.hz == 4
    rate.note(Window(**USUAL | {"sites": {WRITE: 0.2}}), False)
    assert rate.hz == 40


def test_a_steady_run_is_sampled_less_as_it_ages():
    assert [rate_after(seconds) for seconds in (30, 60, 120, 3_000)] == [4, 2, 1, 1]
