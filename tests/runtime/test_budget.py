"""The job's one allowance of CPU time."""

import time

from sacred_guard.runtime.budget import RESERVE_SECONDS, SHARE, CpuBudget


def test_the_trainer_its_workers_and_the_reporter_spend_from_one_account():
    now = 0
    budget = CpuBudget(lambda: now)
    for spender in ("trainer", "workers", "reporter"):
        assert budget.allows()
        budget.charge(spender, RESERVE_SECONDS * 0.4)
    assert not budget.allows() and not budget.allows("any routine")
    now = 0.3 * RESERVE_SECONDS / SHARE
    assert budget.allows()


def test_a_quiet_week_saves_up_no_more_than_the_reserve():
    now = 0
    budget = CpuBudget(lambda: now)
    now = 7 * 86_400
    budget.charge("trainer", 1.01 * RESERVE_SECONDS)
    assert not budget.allows()


def test_a_costly_routine_is_stopped_while_there_is_still_enough_to_follow_evidence(monkeypatch):
    budget, readings = CpuBudget(lambda: 0), iter([0, RESERVE_SECONDS / 4])
    with monkeypatch.context() as patched:
        patched.setattr(time, "thread_time", lambda: next(readings))
        with budget.timing("costly"):
            pass
    assert not budget.allows("costly") and budget.allows("cheap") and budget.allows()
