"""How densely stacks are sampled."""

import pytest

from sacred_guard.model import Sample, Site
from sacred_guard.monitor.schedule import SampleRate
from sacred_guard.monitor.stacks import StackSampler
from sacred_guard.monitor.windows import Windows

WRITE = Site("logging", "train", "train.py", 30, "Logger.info")
USUAL = {"end": 0, "seconds": 1, "updates": 100, "steps": 100, "probe": 1e-4}


def rate_after(seconds, something_grows=False, **changed):
    rate = SampleRate(40)
    for second in range(seconds):
        rate.note(Sample(**USUAL | (changed if second > 3 else {})), something_grows)
    return rate.hz


@pytest.mark.parametrize(
    "amiss", [{"steps": 75}, {"stalls": 1}, {"sites": {WRITE: 0.2}}, {"something_grows": True}]
)
def test_sampling_is_dense_while_something_is_amiss_and_the_run_is_short(amiss):
    assert (rate_after(8, **amiss), rate_after(200, **amiss)) == (40, 4)


def test_a_steady_run_or_a_slower_machine_is_left_alone():
    assert rate_after(8) == rate_after(8, steps=75, probe=2e-4) == 4


@pytest.mark.parametrize("start_up", [0, 3_600])
def test_a_long_start_up_leaves_the_first_windows_short(start_up):
    windows = Windows(StackSampler())
    first_update = windows.began + start_up
    windows.cut(first_update)
    due = windows.clock.window_due
    windows.close()
    assert due - first_update == pytest.approx(0.25)
