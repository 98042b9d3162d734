"""The monitor.csv of Stable-Baselines3 and Gym: a row for each episode, a file for each worker."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from ...model import Timeline
from ..parsing import tables
from ..parsing.text import File
from ..timing import timelines, updates
from ..timing.updates import StepTrace
from . import Detail, Format, RunLog, Scope

_START = re.compile(r"t_start\W{1,8}(\d+(?:\.\d+)?)")
_ENVIRONMENT = re.compile(r"env_id\W{1,8}(?!null|None)([\w/.:-]+)")
#: An environment with less than this share of the busiest one's steps only evaluates.
_MIN_SHARE = 0.2


def _is_header(names: Collection[str]) -> bool:
    return {"r", "l", "t"} <= set(names)


def recognises(file: File) -> bool:
    is_likely = file.named or "monitor" in file.name.lower()
    return is_likely and tables.has_header(file, _is_header)


def read(log: RunLog) -> Timeline:
    workers = [worker for path in log.paths if len((worker := _episodes(path)).times) > 1]
    launches: list[list[StepTrace]] = []
    for worker in sorted(workers, key=lambda each: each.times[0]):
        if not launches or worker.times[0] > max(each.times[-1] for each in launches[-1]):
            launches.append([])
        launches[-1].append(worker)
    found = updates.find({"the steps of finished episodes": list(map(_together, launches))})
    environment = _ENVIRONMENT.search(File(log.path, named=True).excerpt)
    config = {"env_id": environment[1]} if environment else {}
    return timelines.build("episode monitor", found, config=config)


def _episodes(path: Path) -> StepTrace:
    table = tables.read(path, _is_header, ("l", "t").__contains__)
    lengths, times = table.numbers("l", whole=True), table.numbers("t")
    known = np.isfinite(lengths + times)
    lengths, times = lengths[known], times[known]
    gaps = np.diff(times, prepend=0)
    if (gaps < 0).sum() > len(gaps) / 4:  # The rows were sorted by something else.
        order = np.argsort(times)
        lengths, times = lengths[order], times[order]
    else:  # A run that is resumed into the same file starts its clock again.
        times = np.cumsum(np.where(gaps < 0, times, gaps))
    start = _START.search(File(path, named=True).excerpt)
    return StepTrace(times + float(start[1] if start else 0), np.cumsum(lengths))


def _together(workers: Sequence[StepTrace]) -> StepTrace:
    """Sum the workers' steps, taking each to step evenly between two of its episodes."""
    most = max(worker.steps[-1] for worker in workers)
    workers = [worker for worker in workers if worker.steps[-1] >= _MIN_SHARE * most]
    times = np.unique(np.concatenate([worker.times for worker in workers]))
    # The sum is whole only while all are within their episodes. But a worker that came late or
    # stopped early did change the pace, and does not shorten the run.
    margin = 0.1 * (times[-1] - times[0])
    first = max(worker.times[0] for worker in workers if worker.times[0] <= times[0] + margin)
    last = min(worker.times[-1] for worker in workers if worker.times[-1] >= times[-1] - margin)
    times = times[(times >= first) & (times <= last)]
    return StepTrace(times, np.sum([np.interp(times, *worker) for worker in workers], axis=0))


FORMAT = Format(recognises, read, Detail.PRINTED, Scope.FOLDER)
