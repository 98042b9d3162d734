"""Writes the files of unguarded runs from a list of update times."""

import datetime
import itertools
import json
from pathlib import Path

import pytest
from tensorboardX import SummaryWriter

import sacred_guard
from sacred_guard.readers.discovery.paths import find_runs

START = datetime.datetime(2024, 5, 1, 23, 59)
STEADY = [0.05] * 2_000
SLOWING = [0.05 + update / 20_000 for update in range(2_000)]


def with_heartbeats(interval, metrics, cost=5.5e-6):
    """A beat holds up one update for as long as rewriting all the points takes."""
    gaps, rest = [], 0
    for update, gap in enumerate(STEADY):
        rest += gap
        if rest >= interval:
            gap, rest = gap + update * metrics * cost, 0
        gaps.append(gap)
    return gaps


def sacred_run(folder, gaps, metrics=1, interval=10, steps=None):
    series = {
        "steps": list(steps or range(len(gaps))),
        "timestamps": [
            (START + datetime.timedelta(seconds=at)).isoformat()
            for at in itertools.accumulate(gaps)
        ],
        "values": [0.5] * len(gaps),
    }
    entry = {"status": "COMPLETED", "meta": {"options": {"--beat-interval": interval}}}
    Path(folder).mkdir(parents=True)
    Path(folder, "run.json").write_text(json.dumps(entry, indent=2))
    all_series = {f"metric{number}": series for number in range(metrics)}
    Path(folder, "metrics.json").write_text(json.dumps(all_series, indent=2))
    return Path(folder)


def write_events(folder, gaps, start=0, first_step=0, suffix="", tag="loss"):
    with SummaryWriter(str(folder), filename_suffix=suffix) as writer:
        for step, at in enumerate(itertools.accumulate(gaps), first_step):
            writer.add_scalar(tag, 0.5, step, 1.7e9 + start + at)


def progress(rates):
    """Steps, cumulative rate and elapsed time, as printed after each 2,048 steps."""
    ends = itertools.accumulate(2_048 / rate for rate in rates)
    return [(2_048 * n, int(2_048 * n / at), int(at)) for n, at in enumerate(ends, 1)]


def as_csv(rows):
    lines = [f"{elapsed},0.25,{rate},{steps}\n" for steps, rate, elapsed in rows]
    return "time/time_elapsed,train/loss,time/fps,time/total_timesteps\n" + "".join(lines)


def as_json(rows):
    names = ("time/total_timesteps", "time/fps", "time/time_elapsed")
    return "".join(json.dumps(dict(zip(names, row))) + "\n" for row in rows)


def as_tables(rows):
    table = (
        "| time/ | |\n|    fps | {1} |\n|    time_elapsed | {2} |\n|    total_timesteps | {0} |\n"
    )
    return "-----\n".join(table.format(*row) for row in rows)


def as_mappo(rows):
    return "".join(f"updates 1/9, total num timesteps {s}/9000000, FPS {r}.\n" for s, r, _ in rows)


def as_pymarl(rows):
    return "".join(
        f"[INFO {START + datetime.timedelta(seconds=at):%H:%M:%S}] my_main "
        f"Recent Stats | t_env: {steps:>10} |\n"
        for steps, _, at in rows
    )


class Clock:
    """Stands in for the time that a library reads, so that an hour of training takes no time."""

    def __init__(self, now=1_714_600_000.0):
        self.now = now

    def __call__(self):
        return self.now

    def steps(self, slows, count=600, seconds=0.5):
        """Each step takes `seconds` or, if it slows, up to three times as long by the end."""
        for step in range(count):
            self.now += seconds * (1 + 2 * slows * step / count)
            yield step


def timeline_at(path):
    """As it is read, with no time spent on judging it."""
    (run,) = find_runs(str(path)).runs
    return run.read()[0]


def seconds_a_step(windows):
    return sum(window.seconds for window in windows) / sum(window.steps for window in windows)


def assert_paced(timeline, slows, seconds=0.5):
    """The pace is that of `Clock.steps`, over the run and at its end. Returns the timeline."""
    windows = timeline.windows
    assert seconds_a_step(windows) == pytest.approx(seconds * (1 + slows), rel=0.1)
    late = windows[-max(2, len(windows) // 20) :]
    assert seconds_a_step(late) == pytest.approx(seconds * (1 + 2 * slows), rel=0.1)
    return timeline


def assert_judged(path, slows, seconds=0.5, **options):
    """So is the verdict."""
    (run,) = sacred_guard.check(path, **options).runs
    assert run.verdict == ("unexplained" if slows else "healthy")
    return assert_paced(run.timeline, slows, seconds)


#: Runs a test on a slowing run, and on its healthy twin.
both_ways = pytest.mark.parametrize("slows", [False, True], ids=["steady", "slowing"])
