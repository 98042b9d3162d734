"""Endings, bursts and peaks, on made-up timelines."""

import dataclasses
import datetime
import time

import pytest

from sacred_guard.api.judging import judge
from sacred_guard.api.reports import Report
from sacred_guard.model import Holder, MemorySnapshot, Process, Timeline, Window
from sacred_guard.model.recorded.endings import Death, PeakSnapshot, RunState, kind_of_error
from sacred_guard.model.recorded.places import Frame
from sacred_guard.readers.trackers import sacred_state
from sacred_guard.report.views import brief, html, terminal

APPEND, FORWARD = Frame("evaluate", "train.py", 30), Frame("forward", "model.py", 7)
KILLED = Death(-9)


def steady(seconds=600, leak=0.0, rank=None, **facts):
    def holders(at):
        return (Holder("history", "list", at, item_bytes=leak),) if leak else ()

    times = range(5, seconds + 1, 5)
    return Timeline(
        "journal",
        [Window(at, 5, 50, 50) for at in times],
        [
            MemorySnapshot(at, 10 * at, size, size, free_bytes=8e9, holders=holders(at), step=at)
            for at in times
            for size in [1e9 + leak * at]
        ],
        Process("job", "host", 1, 0, rank=rank),
        **{"finished": "state" in facts} | facts,
    )


def burst(megabytes, began=600, base=1e9, free=8e9, updates=0, **holder):
    """A reading each second, with so many megabytes gained. A holder has them, if one is named."""
    return [
        PeakSnapshot(
            began + second,
            6000 + second * updates,
            base + 1e6 * gained,
            free_bytes=free - 1e6 * gained,
            holders=(Holder(length=gained, item_bytes=1e6, type="list", **holder),)
            if holder
            else (),
            place=FORWARD,
        )
        for second, gained in enumerate(megabytes, 1)
    ]


RISING, LOGITS = range(100, 1000, 100), {"name": "logits", "added_at": APPEND}


@pytest.mark.parametrize(
    "death, kind",
    [
        (Death(), "killed"),
        (Death(-9), "killed"),
        (Death(-1), "killed"),
        (Death(-15), "interrupted"),
        (Death(-11), "failed"),
        (Death(1), "failed"),
    ],
)
def test_a_death_by_itself_changes_no_verdict(death, kind):
    run = judge("", [steady(death=death)])
    assert (run.verdict, run.ending.kind, run.ending.step) == ("healthy", kind, 600)


def test_a_kill_for_memory_is_never_healthy():
    run = judge("", [steady(death=Death(-9, for_memory=True))])
    assert (run.verdict, run.ending.kind) == ("unexplained", "out_of_memory")


def test_a_journal_of_an_earlier_release_has_no_ending():
    assert judge("", [steady()]).ending is None


def test_a_burst_gets_its_holder_its_line_and_its_peak():
    run = judge("", [steady(death=KILLED, peaks=burst(RISING, **LOGITS))])
    (finding,) = run.findings
    assert (run.verdict, finding.location.line, run.peak_bytes) == ("other", 30, 1.9e9)
    assert finding.evidence["bytes_gained"] == 900e6 and finding.evidence["onset_s"] == 600
    assert run.tracks[0].points[-1] == (609, 1.9e9)


@pytest.mark.parametrize(
    "facts",
    [
        {"death": KILLED, "peaks": burst([*RISING, 900, 900], **LOGITS)},
        {"death": KILLED, "peaks": burst(RISING, began=300, **LOGITS)},
        {"death": KILLED, "peaks": burst(RISING)},
        {"death": KILLED, "peaks": burst(RISING, updates=10, limit=5000, **LOGITS)},
        {"death": KILLED, "peaks": burst(RISING, began=300) + burst(RISING[:7], **LOGITS)},
        {"death": Death(-15), "peaks": burst(RISING, **LOGITS)},
        {"state": RunState("finished"), "peaks": burst(RISING, **LOGITS)},
    ],
    ids=[
        "levelled off",
        "long over",
        "room left",
        "bounded",
        "lower than before",
        "preempted",
        "survived",
    ],
)
def test_a_burst_that_did_not_end_the_run_is_only_its_peak(facts):
    run = judge("", [steady(**facts)])
    assert (run.verdict, run.peak_bytes) == ("healthy", 1.9e9)


def test_a_burst_with_no_holder_that_used_up_the_room_gets_the_line_it_was_in():
    run = judge("", [steady(death=KILLED, peaks=burst(RISING, free=1e9))])
    assert run.findings[0].location.function == "forward"


def test_a_holder_that_is_large_but_hardly_grew_is_not_blamed():
    peaks = [
        dataclasses.replace(each, holders=(Holder("replay", "list", 900 + n, item_bytes=1e6),))
        for n, each in enumerate(burst(RISING))
    ]
    run = judge("", [steady(death=Death(-9, for_memory=True), peaks=peaks)])
    assert run.findings[0].evidence["held_by"] == "unknown"


@pytest.mark.parametrize("kind", ["running", "finished", "failed", "out_of_memory"])
def test_a_leak_is_one_finding_with_a_forecast_only_if_the_job_did_not_die(kind):
    run = judge("", [steady(leak=2e6, state=RunState(kind))])
    (finding,) = run.findings
    forecasts = "full_in_s" in finding.evidence, any(track.forecast for track in run.tracks)
    assert finding.culprit.startswith("history")
    assert set(forecasts) == {kind in ("running", "finished")}


def test_a_burst_comes_before_the_slow_leak_under_it():
    peaks = burst(range(300, 3000, 300), base=2.2e9, **LOGITS)
    run = judge("", [steady(leak=2e6, state=RunState("out_of_memory"), peaks=peaks)])
    assert [finding.culprit.split()[0] for finding in run.findings] == ["logits", "history"]


def test_every_view_tells_an_early_ending_and_keeps_its_text_as_text():
    failed = judge("a", [steady(state=RunState("failed", "ValueError: <b>loss</b>"))])
    one, sweep = Report((failed,)), Report((failed, judge("b", [steady()])))
    for text in (terminal.text(one), brief.brief(one), terminal.text(sweep)):
        assert "failed after step 600: ValueError: <b>loss</b>" in text
    assert "ValueError: &lt;b&gt;loss" in html.render(one)
    assert brief.brief(sweep) == "All 2 runs are healthy; 1 ended early"


def test_the_rank_that_failed_first_speaks_for_the_job():
    ranks = [
        steady(rank=0, state=RunState("failed", "RuntimeError: Connection reset", ended=9)),
        steady(rank=1, death=Death()),
        steady(rank=2, state=RunState("failed", "ValueError: bad batch", ended=8)),
    ]
    assert judge("", ranks).ending.summary.startswith("Rank 2 failed after step 600: ValueError")


@pytest.mark.parametrize("silent_seconds, kind", [(30, "running"), (3600, "killed")])
def test_a_run_on_another_machine_is_judged_by_its_silence(silent_seconds, kind):
    process = Process("job", "node", 1, 0, pid_space="elsewhere")
    timeline = steady(started=time.time() - 600 - silent_seconds)
    assert judge("", [dataclasses.replace(timeline, process=process)]).ending.kind == kind


@pytest.mark.parametrize(
    "error, kind, pool",
    [
        ("torch.OutOfMemoryError: CUDA out of memory.", "out_of_memory", "cuda"),
        ("RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED", "out_of_memory", "cuda"),
        ("RuntimeError: DefaultCPUAllocator: can't allocate memory", "out_of_memory", "memory"),
        ("OSError: [Errno 12] Cannot allocate memory", "out_of_memory", "memory"),
        ("RuntimeError: CUDA error: an illegal memory access", "failed", "cuda"),
    ],
)
def test_refusals_are_known_by_their_words(error, kind, pool):
    assert (kind_of_error(error), RunState(kind, error).pool) == (kind, pool)


@pytest.mark.parametrize(
    "status, beat_age, kind",
    [
        ("COMPLETED", 9999, "finished"),
        ("FAILED", 9999, "out_of_memory"),
        ("INTERRUPTED", 9999, "interrupted"),
        ("RUNNING", 5, "running"),
        ("RUNNING", 9999, "killed"),
        ("QUEUED", 9999, None),
    ],
)
def test_an_unguarded_sacred_run_ends_as_its_status_says(status, beat_age, kind):
    beat = datetime.datetime.now(datetime.timezone.utc) - datetime.timedelta(seconds=beat_age)
    heartbeat = beat.replace(tzinfo=None).isoformat()
    entry = {"status": status, "heartbeat": heartbeat, "fail_trace": ["...", "MemoryError\n"]}
    assert getattr(sacred_state(entry, 10), "kind", None) == kind
