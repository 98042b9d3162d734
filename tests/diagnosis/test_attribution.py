"""Which code is blamed for a rise, where no one function plainly holds it."""

import pytest

from sacred_guard.api.judging import judge
from sacred_guard.model import Process, Site, Timeline, Window
from sacred_guard.model.recorded.places import Frame

LOOP = Frame("<module>", "train.py", 40)
TRAIN = Site("learner", "step", "train.py", 31, "Tensor.backward", (LOOP,))
FORWARD = TRAIN._replace(line=28, callee="Sequential.forward")
HOOK = Site("code", "keep", "train.py", 19, "", (LOOP, Frame("step", "train.py", 28)))


def judged(sites_at, cpu_at=None):
    """Judge a run from the seconds at each site in 100 steps, given the progress from 0 to 1."""
    windows, end = [], 0
    for index in range(40):
        sites = sites_at(index / 40)
        seconds = sum(sites.values())
        end += seconds
        cpu = cpu_at(index / 40) if cpu_at else seconds
        measured = {"cpu": cpu, "cpu_wait": 0, "probe": 1e-4, "stack_samples": 40}
        windows.append(Window(end, seconds, 100, 100, sites=sites, **measured))
    return judge("run", [Timeline("journal", windows, (), Process("job", "host", 1, 0.0))])


@pytest.mark.parametrize("in_hook", [0.3, 0.45, 0.49, 0.7])
def test_a_rise_is_found_however_a_call_shares_it_with_the_code_that_it_calls(in_hook):
    run = judged(lambda x: {TRAIN: 1, FORWARD: 0.1 + (1 - in_hook) * x, HOOK: in_hook * x})
    assert run.verdict == "other" and run.findings[0].location.line in (19, 28)
    assert judged(lambda x: {TRAIN: 1, FORWARD: 0.6, HOOK: in_hook}).verdict == "healthy"


def test_no_helper_is_blamed_if_many_under_one_call_share_the_rise():
    helpers = [HOOK._replace(function=f"helper{n}") for n in range(4)]
    assert judged(lambda x: {TRAIN: 1} | dict.fromkeys(helpers, x / 4)).verdict == "unexplained"


def test_a_call_that_is_most_of_a_step_is_not_blamed_when_everything_slows():
    shares = {FORWARD: 0.45, HOOK: 0.45, HOOK._replace(function="other", callers=()): 0.1}
    run = judged(lambda x: {site: share * (1 + x) for site, share in shares.items()})
    assert run.verdict == "unexplained"


def test_a_swing_in_a_little_cpu_time_does_not_stand_for_code_that_mostly_waits():
    rollout = Site("code", "rollout", "train.py", 9, "", (LOOP,))
    run = judged(lambda x: {rollout: 0.8 + 0.8 * x, TRAIN: 0.2}, lambda x: 0.025 + 0.025 * x)
    assert run.verdict == "other" and run.findings[0].location.line == 9
