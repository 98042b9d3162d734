"""Sentences and quantities, as a reader meets them."""

import re
from dataclasses import replace

import pytest
from support.recorded import SLOWING, sacred_run
from support.reports import LEAK, SLOWDOWN, week

import sacred_guard
from sacred_guard.model.findings import Identity
from sacred_guard.model.units import amount, duration
from sacred_guard.report.wording.phrases import how_much_faster, some_of, times_as_slow


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (0.0786, "78.6 ms"),
        (136.2, "2 min 16 s"),
        (179.8, "3 min"),
        (3_972, "66 min"),
        (12_924, "3 h 35 min"),
        (51_840, "14 h"),
        (207_360, "2 days 10 h"),
    ],
)
def test_times_read_as_on_a_clock(seconds, text):
    assert duration(seconds) == text


def test_counts_are_whole_where_they_can_be_and_one_is_singular():
    counts = [amount(count, "items") for count in (0.999, 1.01, 2.46, 12.4, 1_092)]
    assert counts == ["1 item", "1 item", "2.5 items", "12 items", "1,092 items"]
    assert (some_of(1, 1, "worker"), some_of(1, 3, "worker")) == ("the worker", "1 of 3 workers")


@pytest.mark.parametrize(
    ("finding", "words"),
    [
        (SLOWDOWN, "training has slowed down"),
        (replace(SLOWDOWN, evidence={"ended_s": 9}), "training was slower for a while"),
        (LEAK, "memory keeps growing"),
        (replace(LEAK, identity=Identity("count"), evidence={"unit": "threads"}), "threads keep"),
    ],
)
def test_the_first_line_says_what_is_wrong(finding, words):
    assert str(replace(week(), findings=(finding,))).startswith(f"Verdict: other ({words}")


def test_no_time_is_promised_where_the_cause_is_unknown():
    sacred_run("run", SLOWING)
    text = str(sacred_guard.check("run"))
    assert "Slowdown: cause unknown" in text and "back" not in text


def test_a_fix_wins_back_no_more_than_was_added():
    sacred_run("run", SLOWING)
    (run,) = sacred_guard.check("run").runs
    text = str(replace(run, findings=(replace(run.findings[0], cause="other"),)))
    early, late = re.search(r"went from (\S+) ms to (\S+) ms", text).groups()
    mended, now = re.search(r"would take (\S+) ms instead of (\S+) ms", text).groups()
    assert now == late and float(early) <= float(mended) < float(late)


def test_ratios_read_alike_in_both_directions():
    assert [how_much_faster(each) for each in (1.6, 4.02)] == ["60% faster", "4 times as fast"]
    assert [times_as_slow(each) for each in (1.6, 4.02)] == ["60% slower", "4 times as slow"]
