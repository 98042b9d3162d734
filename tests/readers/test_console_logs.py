"""What a job printed, as tqdm and `logging` write it under a clock that the test moves."""

import datetime
import itertools
import logging
import random
from pathlib import Path

import pytest
import tqdm
from support import command
from support.recorded import (
    Clock,
    assert_judged,
    assert_paced,
    both_ways,
    seconds_a_step,
    timeline_at,
)

import sacred_guard

LOG = "slurm-7.out"


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr("tqdm.std.time", clock)
    monkeypatch.setattr(tqdm.tqdm, "monitor_interval", 0)
    return clock


@pytest.fixture
def bar(clock):
    with open(LOG, "w", encoding="utf-8", newline="", buffering=1) as console:
        yield lambda *steps, **options: tqdm.tqdm(*steps, file=console, **options)


def exhaust(steps):
    for _ in steps:
        pass


@both_ways
@pytest.mark.parametrize(("seconds", "total"), [(0.02, 3_000), (0.5, None), (400, 300)])
def test_one_bar(bar, clock, slows, seconds, total):
    count = 2_000 if seconds < 0.1 else 300
    exhaust(bar(clock.steps(slows, count, seconds), total=total))
    timeline = assert_judged(LOG, slows, seconds)
    assert (timeline.resolution, timeline.steps_left) == (1, total and total - count)


@both_ways
@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text,
        lambda text: text.replace("\r", "\n"),
        lambda text: "\n".join(line.rpartition("\r")[2] for line in text.split("\n")),
    ],
    ids=["as printed", "a line for each drawing", "only what a terminal shows"],
)
@pytest.mark.parametrize("label", ["Epoch {}/40", ""])
def test_a_bar_for_each_epoch(bar, clock, slows, resave, label):
    steps = clock.steps(slows, seconds=0.1)
    for epoch in range(1, 31):
        exhaust(bar(itertools.islice(steps, 20), total=20, desc=label.format(epoch)))
    Path(LOG).write_bytes(resave(Path(LOG).read_bytes().decode()).encode())
    assert assert_paced(timeline_at(LOG), slows, 0.1).steps_left == (200 if label else None)


@both_ways
def test_bars_that_load_and_evaluate_are_not_training(bar, clock, slows):
    """Hugging Face's `Trainer` nests an unlabelled bar for each evaluation, and prints its logs."""
    exhaust(bar(clock.steps(True, 900, 1), total=900, desc="Map", unit=" examples"))
    with bar(total=600) as training:
        for step in clock.steps(slows):
            training.update()
            if step % 100 == 50:
                exhaust(bar(clock.steps(False, 30, 0.01), total=30, leave=False))
                training.write(str({"loss": 0.3, "epoch": step / 100}), file=training.fp)
    assert sum(window.steps for window in assert_judged(LOG, slows).windows) == 600


@both_ways
def test_an_inner_bar_serves_where_the_outer_has_few_steps(bar, clock, slows):
    steps = clock.steps(slows)
    for _ in bar(range(3), desc="epochs"):
        inner = bar(itertools.islice(steps, 200), total=200, leave=False)
        for step in inner:
            inner.set_description(f"loss {1 / (step + 1):.3f}")
    assert "loss" in assert_judged(LOG, slows).counted


def test_a_resumed_bar_does_not_begin_at_a_sprint(bar, clock):
    with bar(total=9_000, miniters=1) as training:
        clock.now += 1
        training.update(5_000)
        for _ in clock.steps(False):
            training.update()
    assert assert_judged(LOG, False).steps_left == 3_400


@both_ways
def test_a_bar_that_is_resumed_with_a_new_clock_goes_on(bar, clock, slows):
    steps = clock.steps(slows)
    for done in (0, 300):
        exhaust(bar(itertools.islice(steps, 300), initial=done, total=600, desc="best val loss"))
    exhaust(bar(clock.steps(False, 30), desc="Saving"))
    assert [note.kind for note in assert_judged(LOG, slows).notes] == ["partial_input"]


def write_lines(steps, clock, message, layout="%(asctime)s %(levelname)s %(message)s", dates=None):
    formatter = logging.Formatter(layout, dates)
    with open(LOG, "a") as console:
        for step in steps:
            times = {"created": clock.now, "msecs": clock.now % 1 * 1000}
            record = logging.makeLogRecord({"msg": message(step), "levelname": "INFO", **times})
            print(formatter.format(record), file=console)


@pytest.mark.parametrize(
    ("layout", "dates"),
    [
        ("%(asctime)s %(levelname)s %(message)s", None),
        ("%(asctime)s - INFO - %(message)s", "%m/%d/%Y %H:%M:%S"),
        ("[%(asctime)s d2.utils.events]: %(message)s", "%m/%d %H:%M:%S"),
        ("I%(asctime)s.%(msecs)03d 1397 train.py:224] %(message)s", "%m%d %H:%M:%S"),
        ("[INFO %(asctime)s] %(message)s", "%H:%M:%S"),
        ("%(asctime)s %(message)s", "%b %d %I:%M:%S %p"),
        ("%(asctime)s\n%(message)s", "%Y-%m-%dT%H:%M:%S%z"),
        ("%(created)f %(message)s", None),
    ],
)
def test_timestamps_of_many_layouts_across_midnight(layout, dates):
    clock = Clock(datetime.datetime(2023, 12, 31, 23, 58).timestamp())
    write_lines(clock.steps(True), clock, lambda step: f"step {step} loss 0.3", layout, dates)
    assert not assert_paced(timeline_at(LOG), True).pauses


@both_ways
@pytest.mark.parametrize(
    ("message", "left"),
    [
        (lambda n: f"epoch {n // 100} | iter {n}/700 | loss 0.31", 101),
        (
            lambda n: f"Epoch(train) [{n // 50 + 1}][{n % 50 + 1:>3}/50] eta: 0:01:02 time: 0.5",
            None,
        ),
        (lambda n: f"Epoch {n // 300 + 1}/4, batch {n % 300 + 1} of 300, batch_size 32", 600),
        (lambda n: f"{{'global_step': {n + 900}, 'step_time': 0.{n}}}", None),
        (lambda n: f"Step #{n + 900:,}: 3.1 steps/s 42, val step {n % 7}", None),
    ],
)
def test_the_finest_counter_on_the_lines_is_counted(slows, message, left):
    clock = Clock()
    write_lines(clock.steps(slows), clock, message)
    timeline = assert_paced(timeline_at(LOG), slows)
    assert (timeline.steps_left, timeline.notes) == (left, ())


@both_ways
def test_ranks_that_print_out_of_turn_are_one_run(slows):
    clock = Clock()
    steps = (max(0, step - lag) for step in clock.steps(slows) for lag in (0, 2, 1, 0))
    write_lines(steps, clock, "iter {}".format)
    assert assert_judged(LOG, slows).notes == ()


def test_longer_episodes_are_more_work():
    clock, lengths = Clock(), random.Random(0)

    for number in range(300):
        length = lengths.randint(10, 50) + number
        clock.now += length * 0.5
        write_lines([f"episode {number} steps {length}"], clock, str)
    assert assert_judged(LOG, False).counted == "steps"


def test_a_requeued_job_is_one_run_with_a_pause():
    clock = Clock()
    write_lines(clock.steps(False), clock, "iter {}".format)
    clock.now += 7_200
    write_lines(clock.steps(False), clock, lambda step: f"iter {step + 500}")
    timeline = assert_judged(LOG, False)
    assert timeline.pauses == [pytest.approx((299.5, 7_200.5))]
    assert timeline.started == pytest.approx(Clock().now + 0.5)
    assert timeline.windows[-1].end == pytest.approx(7_799.5)


def test_dates_that_can_be_read_in_two_ways_are_named():
    clock = Clock(datetime.datetime(2024, 3, 4, 23, 58).timestamp())
    write_lines(clock.steps(False), clock, "iter {}".format, dates="%d/%m/%Y %H:%M:%S")
    (note,) = assert_judged(LOG, False).notes
    assert note.kind == "ambiguous_input" and "day, month, year" in note.summary


@both_ways
def test_cleanrl_prints_its_rate_without_its_step(slows):
    clock, episodes = Clock(0), random.Random(0)
    with open(LOG, "w") as console:
        for step in clock.steps(slows, 60_000, 0.001):
            if episodes.random() < 0.02:
                print(f"global_step={step + 1}, episodic_return=[21.]", file=console)
            if step % 512 == 511:
                print("SPS:", int((step + 1) / clock.now), file=console)
    assert assert_judged(LOG, slows, 0.001).printed_rates


@both_ways
@pytest.mark.parametrize(
    ("line", "pattern"),
    [
        ("tick {step} after {elapsed:.2f}", r"tick (?P<step>\d+) after (?P<elapsed>\S+)"),
        ("{now:.3f}|{step}", r"(?P<time>[\d.]+)\|(?P<step>\d+)"),
        ("at {date} round {step}", r"round (?P<step>\d+)"),
        ("round {step} at {date}", r"round (?P<step>\d+) at (?P<time>.*)"),
        ("#{step} took {took:.4f}", r"#(?P<step>\d+) took (?P<duration>\S+)"),
    ],
)
def test_a_pattern_reads_other_lines(slows, line, pattern):
    clock = Clock()
    with open(LOG, "w") as console:
        start = before = clock.now
        for step in clock.steps(slows):
            date, took, before = (
                datetime.datetime.fromtimestamp(clock.now),
                clock.now - before,
                clock.now,
            )
            times = {"elapsed": clock.now - start, "now": clock.now, "date": date, "took": took}
            print(line.format(step=step, **times), file=console)
    with pytest.raises(sacred_guard.InputError, match="--pattern"):
        sacred_guard.check(LOG)
    assert_judged("." if slows else LOG, slows, pattern=pattern)


def test_a_pattern_can_give_a_running_average_and_a_total():
    Path(LOG).write_text("".join(f"{n * 500} of 90000 at 250/s\n" for n in range(1, 101)))
    pattern = r"(?P<step>\d+) of (?P<total>\d+) at (?P<rate>\d+)"
    timeline = sacred_guard.check(LOG, pattern=pattern).runs[0].timeline
    assert seconds_a_step(timeline.windows) == pytest.approx(1 / 250, rel=0.01)
    assert timeline.steps_left == 40_000


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--pattern", "(", "not a regular expression"),
        ("--pattern", r"\d+", "needs named groups"),
        ("--pattern", r"zebra (?P<step>\d+)", "no line matches"),
        ("--pattern", r"round (?P<step>\d+)", "no timestamp"),
        ("--horizon", "soon", "48h"),
    ],
)
def test_a_bad_option_is_named(capsys, option, value, message):
    Path(LOG).write_text("round 1\nround 2\nround 3\n")
    code, _, errors = command(capsys, "check", LOG, option, value)
    assert code == 2 and message in errors


def test_the_time_that_is_left_is_no_timestamp():
    lines = (
        f"Epoch: [0] [{n}/99] eta: 0:{(99 - n) // 60:02}:{(99 - n) % 60:02}\n" for n in range(99)
    )
    Path(LOG).write_text("".join(lines))
    with pytest.raises(sacred_guard.InputError, match="no progress lines"):
        sacred_guard.check(LOG)
