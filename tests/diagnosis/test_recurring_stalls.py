"""Work that comes every few steps, in windows that do not hold whole cycles of it."""

import random

import pytest
from support.driven import DrivenRun

from sacred_guard.api.judging import judge
from sacred_guard.model import Site

COLLECT = Site("code", "collect", "train.py", 5, "")
LEARN = Site("code", "learn", "train.py", 9, "")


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
