"""Work that comes every few steps, in windows that do not hold whole cycles of it."""

import random

import pytest
from support.driven import DrivenRun

from sacred_guard import compare
from sacred_guard.api.judging import judge
from sacred_guard.model import Site

COLLECT = Site("code", "collect", "train.py", 5, "")
LEARN = Site("code", "learn", "train.py", 9, "")
SAVE = Site("io", "save", "train.py", 12, "")


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("lengthening, verdict", [(0.0012, "other"), (0, "healthy")])
def test_collecting_that_lengthens_is_found_wherever_the_windows_are_cut(
    monkeypatch, seed, lengthening, verdict
):
    run, dice, step = DrivenRun(monkeypatch), random.Random(seed), 0
    first = dice.uniform(0.13, 0.16)
    for cycle in range(70):
        run.spend((first + lengthening * cycle) * dice.uniform(0.98, 1.02), COLLECT)
        for _ in range(10):
            run.spend(dice.uniform(0.003, 0.005), LEARN)
            run.log(step := step + 1)
    assert judge("", run.finish()).verdict == verdict


def saving_run(monkeypatch, seed, every):
    """Half a minute of steps of 40 ms, with a save of 0.3 s, sampled four times a second."""
    run, dice, step = DrivenRun(monkeypatch, out=f"out{seed}"), random.Random(seed), 0
    began = run.now

    def spend(seconds, site):
        for _ in range(int(4 * seconds + dice.random())):
            run.monitor.builder.add_sample(run.recording.clock.last_tick, site, 0.25)
        run.spend(seconds)

    while run.now < began + 30:
        for site in COLLECT, LEARN:
            spend(dice.uniform(0.014, 0.026), site)
        if (step := step + 1) % every == 0:
            spend(0.3, SAVE)
        run.log(step)
    return judge("", run.finish(f"out{seed}"))


@pytest.mark.parametrize("seed", range(0, 16, 2))
def test_saving_more_often_is_slower_and_comes_before_the_noise_of_longer_lines(monkeypatch, seed):
    change = compare(saving_run(monkeypatch, seed, 500), saving_run(monkeypatch, seed + 1, 60))
    first = change.lines[0]
    assert (change.outcome, first.location.function, first.time.is_sure) == ("slower", "save", True)
    assert first.time.after == pytest.approx(0.3 / 60, rel=0.3)


@pytest.mark.parametrize("seed", range(0, 16, 2))
def test_saving_as_often_is_no_change(monkeypatch, seed):
    change = compare(saving_run(monkeypatch, seed, 60), saving_run(monkeypatch, seed + 1, 60))
    least, most = change.speed_up_range
    assert 0.95 < least < 1 < most < 1.05
    assert not any(line.time.is_sure for line in change.lines)
