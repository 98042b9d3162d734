"""Writes the files of unguarded runs from a list of update times."""

import datetime
import itertools
import json
from pathlib import Path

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
