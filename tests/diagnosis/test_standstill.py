"""Standstills among ranks, before the pace is known, and as they are seen from outside."""

import dataclasses

import pytest

from sacred_guard.api.judging import judge
from sacred_guard.api.reports import Report
from sacred_guard.model import Process, Site, Timeline, Window
from sacred_guard.model.recorded.silence import Silence, ThreadState

WINDOWS = [Window(end, 1, 10, 10, longest=0.1) for end in range(1, 21)]
GET = ThreadState(
    "MainThread",
    40,
    site=Site("waiting", "train", "train.py", 7, "Queue.get", waits=True),
    source="batches.get()",
    awaits="thread",
)
REDUCE = ThreadState(
    "MainThread",
    40,
    site=Site("communication", "train", "train.py", 9, "all_reduce"),
    source="all_reduce(grad)",
    awaits="rank",
)
BARRIER = dataclasses.replace(REDUCE, site=REDUCE.site._replace(line=12), source="barrier()")
EVALUATES = ThreadState("MainThread", 0, True, site=Site("code", "evaluate", "train.py", 3, ""))


def timeline(trainer, rank=None, *, windows=WINDOWS, usual_s=0.1, longest_s=0.1, **facts):
    seconds = trainer and trainer.still_s + 5
    silence = trainer and Silence(20 + seconds, seconds, trainer, True, usual_s, longest_s)
    process = Process("job", "elsewhere", 1, 0, rank=rank)
    return Timeline("journal", windows, process=process, silence=silence, started=1e9, **facts)


def ranks(*trainers):
    return judge("", [timeline(trainer, rank) for rank, trainer in enumerate(trainers)])


def test_the_rank_that_is_elsewhere_is_blamed_in_every_view():
    run = ranks(REDUCE, REDUCE, GET)
    (found,) = run.findings
    story = (
        "Rank 2 is in `batches.get()` (train.py:7), while ranks 0 and 1 wait in "
        "`all_reduce(grad)` (train.py:9)."
    )
    assert found.summary == f"No update for 45 s, though a step usually takes 100 ms. {story}"
    assert found.culprit.startswith("rank 2: ") and found.location.line == 7
    assert story in str(Report((run,))) and "ranks 0 and 1 wait" in Report((run,))._repr_html_()


def test_of_ranks_in_different_collectives_the_fewest_are_blamed():
    assert ranks(REDUCE, BARRIER, REDUCE).findings[0].culprit.startswith("rank 1: ")
    assert ranks(REDUCE, REDUCE).findings[0].culprit.startswith("ranks 0 and 1: ")


@pytest.mark.parametrize("other", [EVALUATES, dataclasses.replace(GET, motion="debugged")])
def test_ranks_may_wait_for_one_that_evaluates_or_is_debugged(other):
    assert ranks(REDUCE, other, REDUCE).verdict == "healthy"


def test_a_rank_that_records_nothing_is_blamed_unless_it_still_makes_updates():
    assert ranks(REDUCE, None).findings[0].culprit == "rank 1 has ended"
    later = [Window(end, 1, 10, 10, longest=0.1) for end in range(1, 61)]
    assert not judge("", [timeline(REDUCE, 0), timeline(None, 1, windows=later)]).findings


def test_a_rank_that_logs_seldom_is_not_taken_for_absent():
    seldom = timeline(None, 1, windows=[Window(20, 20, 1, 200, longest=20)], finished=False)
    assert not judge("", [timeline(REDUCE, 0), seldom]).findings


def test_a_silence_must_be_far_longer_than_any_update_so_far():
    assert judge("", [timeline(GET, longest_s=15)]).findings
    assert not judge("", [timeline(GET, longest_s=30)]).findings


@pytest.mark.parametrize("seconds, verdict", [(40, "too_short"), (70, "other")])
def test_a_wait_before_the_pace_is_known_takes_longer_to_count(seconds, verdict):
    waiting = dataclasses.replace(REDUCE, still_s=seconds)
    assert judge("", [timeline(waiting, windows=(), usual_s=0, longest_s=0)]).verdict == verdict


@pytest.mark.parametrize(
    "trainer, log_age, verdict",
    [
        (dataclasses.replace(GET, still_s=20), 60, "other"),
        (dataclasses.replace(GET, still_s=0.1), 60, "healthy"),  # It wakes once for each update.
        (dataclasses.replace(GET, still_s=0, motion="looping"), 10, "healthy"),
        (dataclasses.replace(GET, still_s=0, motion="looping"), 60, "too_short"),
        (dataclasses.replace(GET, still_s=0, motion="looping"), 900, "other"),
        (EVALUATES, 900, "too_short"),
    ],
)
def test_from_outside_a_late_log_alone_proves_nothing(trainer, log_age, verdict):
    watch = Window(20 + log_age, 20, 0, 0)
    silence = Silence(watch.end, log_age, trainer, True, 0.1, 0.1)
    seen = Timeline("event files", WINDOWS, observed=[watch], silence=silence)
    assert judge("", [seen]).verdict == verdict
