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


@both_ways
@pytest.mark.parametrize(
    "options", [{"total": 6_000.5}, {"total": 6_000, "unit_scale": True}, {"unit_scale": True}]
)
def test_bars_with_fractions_and_prefixes(bar, clock, slows, options):
    with bar(total=9e9, unit="B", unit_scale=True, desc="model.bin") as download:
        for _ in clock.steps(True, 900, 2):
            download.update(1e7)
    with bar(**options) as training:
        for _ in clock.steps(slows, 6_000, 0.2):
            training.update()
    assert_judged(LOG, slows, 0.2)


@both_ways
def test_the_drawings_of_lightnings_rich_bar(slows):
    clock, drawings = Clock(0), []
    for step in clock.steps(slows):
        epoch, done = divmod(step, 200)
        shown = datetime.timedelta(seconds=int(clock.now))
        drawings.append(
            f"Epoch {epoch}/2  ━━━╸━━ {done + 1}/200 {shown} • 0:00:09 2.01it/s v_num: 0"
        )
        clock.now *= done < 199
    Path(LOG).write_text("\r\x1b[2K".join(drawings), encoding="utf-8")
    assert_judged(LOG, slows)
    Path(LOG).write_text(drawings[-1], encoding="utf-8")
    with pytest.raises(sacred_guard.InputError, match="TQDMProgressBar"):
        sacred_guard.check(LOG)


def paces_by_path(path=LOG):
    runs = sacred_guard.check(path).runs
    assert {run.verdict for run in runs} == {"healthy"}
    return {run.path: pytest.approx(run.pace.late_step_seconds, rel=0.1) for run in runs}


@pytest.mark.parametrize("border", ["label", "heading", "summary"])
def test_the_bars_of_several_fits_are_several_runs(bar, clock, border):
    for seconds in 0.5, 2:
        for epoch in range(1, 4 if border != "summary" else 2):
            with bar(total=100, desc=f"Epoch {epoch}" * (border == "label")) as training:
                training.write(f"Epoch {epoch}/3" * (border == "heading"), file=training.fp)
                for _ in clock.steps(False, 100, seconds):
                    training.update()
                training.write("{'train_runtime': 9}" * (border == "summary"), file=training.fp)
    exhaust(bar(clock.steps(False, 50, 9), desc="Testing" * (border != "summary")))
    assert paces_by_path() == {f"{LOG}#1": 0.5, f"{LOG}#2": 2}


def test_epochs_that_are_named_below_their_lines():
    def message(n):
        return f"batch {n % 8 + 1}/8 loss 0.3" + f"\nEpoch {n // 8} is done" * (n % 8 == 7)

    clock = Clock()
    write_lines(["epoch: 75"], clock, str)
    write_lines(clock.steps(False), clock, message)
    assert assert_judged(LOG, False).notes == ()


def test_epochs_that_each_take_longer_are_not_taken_for_a_clock():
    Path(LOG).write_text("".join(f"Epoch {n} loss 0.3 time {10 + 2 * n}s\n" for n in range(30)))
    with pytest.raises(sacred_guard.InputError, match="keeps rising"):
        sacred_guard.check(LOG)


def keras_fit(epochs, seconds):
    line = f"100/100 - {seconds}s - loss: 0.3 - {seconds}s/epoch - {seconds * 10}ms/step\n"
    return "".join(f"Epoch {epoch + 1}/{epochs}\n{line}" for epoch in range(epochs))


def test_keras_fits_are_runs_and_evaluate_is_no_epoch():
    test = "100/100 - 90s - loss: 0.3 - 90s/epoch - 900ms/step\n"
    Path(LOG).write_text(keras_fit(30, 5) + test + keras_fit(2, 9) + keras_fit(10, 20) + test)
    assert paces_by_path() == {f"{LOG}#1": 0.05, f"{LOG}#2": 0.2}
    assert paces_by_path(f"{LOG}#2") == {f"{LOG}#2": 0.2}
    with pytest.raises(sacred_guard.InputError, match="no such run"):
        sacred_guard.check(f"{LOG}#3")


def test_a_loop_of_short_fits_is_one_run():
    Path(LOG).write_text("".join(keras_fit(3, 5 + call) for call in range(40)))
    assert [run.verdict for run in sacred_guard.check(LOG).runs] == ["unexplained"]


@pytest.mark.parametrize(
    "message",
    [
        "iter {} loss 0.3".format,
        lambda n: f"Epoch [{n // 50}][{n % 50}/50] loss 0.3",
        lambda n: f"Epoch {n // 50}\n" * (n % 50 == 0) + f"2024-01-01 loss 0.3 batch {n % 50}",
    ],
)
def test_the_lines_of_several_fits_are_several_runs(message):
    clock = Clock()
    for seconds in 0.5, 2:
        with open(LOG, "a") as console:
            for step in clock.steps(False, 300, seconds):
                *headings, line = message(step).split("\n")
                print(*headings, f"{clock.now:.3f} {line}", sep="\n", file=console)
    assert paces_by_path() == {f"{LOG}#1": 0.5, f"{LOG}#2": 2}


@both_ways
@pytest.mark.parametrize("test", ["Step {} accuracy 0.9", "Step {} test loss 0.3", "Val step {}"])
def test_test_lines_are_not_training(slows, test):
    clock = Clock()
    write_lines(clock.steps(slows), clock, "Step {} value_loss 0.3".format)
    write_lines(clock.steps(False, 2_000, 3), clock, test.format)
    assert assert_judged(LOG, slows).notes == ()


def test_a_long_test_bar_does_not_replace_the_lines_of_training(bar, clock):
    exhaust(bar(clock.steps(True, 600, 3), desc="Testing"))
    write_lines(clock.steps(False), clock, "step {} loss 0.3".format)
    assert_judged(LOG, False)


@both_ways
@pytest.mark.parametrize(
    "line",
    [
        "iteration {n:8}/ 9000 | elapsed time per iteration (ms): {ms:.1f} | skipped iterations: 0",
        "iter {n}: loss 2.1, time {ms:.2f}ms, mfu 12.1%",
        "step {n:4}/9000 | loss 3.2 (+0.1z)| lr 6.00e-04 | {ms:.2f} ms | 31.0% bf16 MFU | 9 tok/s",
        "step:{n}/9000 train_time:{total_ms:.0f}ms step_avg:{mean_ms:.2f}ms",
        "Epoch: [{epoch}]  [{batch:3}/500]  eta: 0:10:00  loss: 0.3  time: {s:.4f}  data: 0.01",
        "Train: {epoch} [{batch:4}/500 ( 4%)]  Loss: 6.9  Time: {s:.3f}s, 19.1/s  Data: 0.01",
        "| epoch {epoch:3} | {batch:5}/  500 batches | lr 20.00 | ms/batch {ms:5.2f} | loss 5.1",
        "| epoch {epoch:03}: {batch:6} / 500 loss=7.1, num_updates={n}, wall={total:.0f}",
        "Epoch {epoch} [{batch}/500] loss=0.3 ({in_epoch:.1f}s)",
        "step {n}, loss = 0.3 (250.1 examples/sec; {s:.3f} sec/batch)",
        "step {n} loss 0.3 elapsed {span}",
        "step {n} loss 0.3\n  forward time: 0.1s\n  took {row:.2f} seconds",
        "{minutes:.0f}m {seconds:.0f}s iter {n} loss 0.3",
    ],
)
def test_lines_with_a_duration_and_no_clock(slows, line):
    rng, total, in_epoch, lines = random.Random(0), 0, 0, []
    for row in range(400):
        s, n = 0.5 * (1 + slows * row / 200) * rng.uniform(0.98, 1.02), 10 * row + 10
        total, in_epoch = total + 10 * s, in_epoch * (row % 50 > 0) + 10 * s
        figures = {"s": s, "ms": 1e3 * s, "row": 10 * s, "total": total, "total_ms": 1e3 * total}
        figures |= {"mean_ms": 1e3 * total / n, "in_epoch": in_epoch}
        figures |= {"span": datetime.timedelta(seconds=int(total))}
        figures |= {"minutes": total // 60, "seconds": int(total % 60)}
        lines.append(line.format(n=n, epoch=row // 50, batch=row % 50 * 10 + 10, **figures))
    Path(LOG).write_text("[2024-05-01 10:00:00] a warning at step 0\n" + "\n".join(lines))
    assert_judged(LOG, slows)


def test_a_timed_step_that_also_evaluates_counts_once():
    lines = (f"iter {n}: time {100 if n % 250 else 5_100}ms\n" for n in range(10, 5_010, 10))
    Path(LOG).write_text("".join(lines))
    assert seconds_a_step(timeline_at(LOG).windows) == pytest.approx(0.12, rel=0.01)


def test_a_duration_with_two_readings_is_refused():
    Path(LOG).write_text("".join(f"step {n}00 loss 0.3 time 2.{n % 3}s\n" for n in range(1, 99)))
    with pytest.raises(sacred_guard.InputError, match=r"one step.*100 steps.*--pattern"):
        sacred_guard.check(LOG)


@pytest.mark.parametrize(
    "gaps",
    [
        {1_500: 700, 1_900: 2_400, 2_000: 7_200, 2_900: 28_000},
        {700: 30_000, 1_400: 50_000, 2_100: 40_000},
        {1_000 + 3 * n * n: 900 + n * 2_311 % 8_000 for n in range(25)},
    ],
    ids=["of all lengths", "at a time limit", "many"],
)
def test_long_gaps_are_pauses(gaps):
    clock = Clock()

    def steps():
        for step in clock.steps(False, 3_000, 5):
            clock.now += gaps.get(step, 0) + 180 * (step % 150 == 149)
            yield step

    write_lines(steps(), clock, "iter {}".format)
    (run,) = sacred_guard.check(LOG).runs
    assert run.verdict == "healthy"
    assert sum(seconds for _, seconds in run.pace.pauses) > 0.9 * sum(gaps.values())


def test_long_evaluations_that_grow_are_no_pauses():
    clock = Clock()

    def steps():
        for step in clock.steps(False, 3_000, 5):
            clock.now += (300 + step) * (step % 150 == 149)
            yield step

    write_lines(steps(), clock, "iter {}".format)
    assert [run.verdict for run in sacred_guard.check(LOG).runs] == ["unexplained"]


def test_a_resume_that_repeats_a_few_lines_is_a_pause():
    clock = Clock()
    write_lines(clock.steps(False), clock, "iter {}".format)
    clock.now += 300
    write_lines(clock.steps(False), clock, lambda step: f"iter {step + 595}")
    assert len(assert_judged(LOG, False).pauses) == 1
