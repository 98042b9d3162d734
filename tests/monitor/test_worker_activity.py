"""Which workers are worth looking into, and how many at a time."""

import contextlib
import os

import pytest

from sacred_guard.monitor.workers.activity import WorkerActivity
from sacred_guard.monitor.workers.mailbox import Mailbox


def seconds_active(cpu_in_second, seconds):
    cpu = now = 0
    activity, active = WorkerActivity(lambda: cpu, lambda: now), []
    for now in range(1, seconds):
        cpu += cpu_in_second(now)
        active += [now] * activity.is_active()
    return active


def test_a_worker_that_only_polls_is_never_active():
    assert seconds_active(lambda second: 0.00002, 100) == []


def test_a_worker_is_left_alone_soon_after_its_only_task():
    assert seconds_active(lambda second: second == 10, 100) == [10, 11]


def test_a_worker_that_works_in_bursts_is_watched_between_them_too():
    assert seconds_active(lambda second: second % 30 == 0, 200)[2:] == list(range(60, 200))


def test_only_a_few_workers_search_at_a_time_and_a_turn_is_given_back():
    mailbox = Mailbox(os.getpid())
    mailbox.post(b"notice")
    for _ in range(2):
        with contextlib.ExitStack() as turns:
            assert sum(turns.enter_context(mailbox.turn()) for _ in range(64)) == 4
    mailbox.remove()


@pytest.mark.skipif(os.geteuid() != 0, reason="Only root can act as another user.")
def test_a_process_that_acts_as_another_user_can_use_and_remove_its_mailbox():
    mailbox = Mailbox(os.getpid())
    mailbox.remove()
    os.seteuid(65534)
    try:
        mailbox.post(b"first")
        assert mailbox.notice() == b"first"
        mailbox.remove()
    finally:
        os.seteuid(0)
    mailbox.post(b"second")
    assert mailbox.notice() == b"second"
    mailbox.remove()
