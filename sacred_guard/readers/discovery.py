"""Finds the runs under a path, with no flags to say what they are."""

from __future__ import annotations

import dataclasses
import fnmatch
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from .. import journal
from ..errors import InputError
from ..model import Timeline
from . import event_files, journals, progress_logs, sacred_run
from .limits import MOST_FOLDER_DEPTH

_SKIPPED_FOLDERS = {"_sources", "_resources", "node_modules", "__pycache__", "site-packages"}
_SPLITS = {"train", "training", "validation", "val", "valid", "eval", "test"}
_STABLE_BASELINES_LOGS = {"progress.csv", "progress.json", "log.txt"}


@dataclass(frozen=True)
class RunFiles:
    """The files of one run. Several may tell the same story; the most exact one is used."""

    path: str
    journals: tuple[Path, ...] = ()
    sacred: Path | None = None
    events: tuple[Path, ...] = ()
    logs: tuple[Path, ...] = ()
    error: str = ""

    def read(self) -> list[Timeline]:
        if self.error:
            raise InputError(self.error)
        guarded = [journals.read(path) for path in self.journals]
        if any(timeline.samples for timeline in guarded):
            return [self._with_printed_rates(guarded[0]), *guarded[1:]]
        timelines, errors = guarded[:1], []
        readers: list[Callable[[], Timeline]] = [
            *([partial(sacred_run.read_folder, self.sacred)] if self.sacred else []),
            *([partial(event_files.read_run, self.events)] if self.events else []),
            *(partial(progress_logs.read_log, path) for path in self.logs),
        ]
        for read in readers:
            try:
                timelines.append(read())
            except InputError as error:
                errors.append(error)
            if timelines and _updates(timelines[-1]) >= 20:
                break
        if errors and not any(_updates(timeline) >= 20 for timeline in timelines):
            raise errors[0]
        best = max(timelines, key=_updates)
        notes = tuple(
            dict.fromkeys(
                note
                for timeline in timelines
                for note in timeline.notes
                if timeline is best or note.kind == "truncated"
            )
        )
        problems = [problem for timeline in guarded for problem in timeline.problems]
        return [self._with_printed_rates(dataclasses.replace(best, notes=notes, problems=problems))]

    def _with_printed_rates(self, timeline: Timeline) -> Timeline:
        for path in self.logs:
            if not timeline.printed_rates and path.name != "cout.txt":
                try:
                    rates = progress_logs.read_log(path).printed_rates
                except InputError:
                    continue
                timeline = dataclasses.replace(timeline, printed_rates=rates)
        return timeline


def _updates(timeline: Timeline) -> float:
    return sum(sample.updates for sample in timeline.samples)


def find_runs(name: str) -> list[RunFiles]:
    path = Path(name)
    if not name or not path.exists():
        raise InputError("no such file or folder")
    if not path.is_dir():
        return [_single_file(path)]
    found = list(_search(path, 0, set()))
    if not found:
        raise InputError("found no journal, Sacred run, event file or progress log in this folder")
    homes = {file: run for run in found for file in run.journals}
    grouped = journals.group(list(homes))
    return [
        *(dataclasses.replace(homes[files[0]], journals=tuple(files)) for files in grouped),
        *(run for run in found if not run.journals),
    ]


def _single_file(path: Path) -> RunFiles:
    if not path.is_file():
        raise InputError("this is neither a regular file nor a folder")
    if fnmatch.fnmatch(path.name, journal.PATTERN):
        return RunFiles(str(path), journals=(path,))
    if event_files.is_event_file(path):
        return RunFiles(str(path), events=(path,))
    if path.name in sacred_run.MARKERS:
        return RunFiles(str(path), sacred=path.parent)
    return RunFiles(str(path), logs=(path,))


def _search(folder: Path, depth: int, seen: set[Path]) -> Iterator[RunFiles]:
    if depth > MOST_FOLDER_DEPTH or folder.resolve() in seen:
        return
    seen.add(folder.resolve())
    try:
        entries = sorted(folder.iterdir())
        files = [entry for entry in entries if entry.is_file()]
        own = RunFiles(
            str(folder),
            journals=tuple(journals.in_folder(folder)),
            sacred=folder if any(entry.name in sacred_run.MARKERS for entry in entries) else None,
            events=tuple(filter(event_files.is_event_file, files)),
            logs=tuple(
                f
                for f in files
                if f.name not in sacred_run.MARKERS and progress_logs.is_progress_log(f)
            ),
        )
    except OSError as error:
        yield RunFiles(str(folder), error=str(error.strerror))
        return
    if own.sacred or own.journals:
        yield own
        return
    below = [
        run
        for entry in entries
        if entry.is_dir() and entry.name not in _SKIPPED_FOLDERS and not entry.name.startswith(".")
        for run in _search(entry, depth + 1, seen)
    ]
    # add_scalars and Keras spread one run over subfolders.
    parts = [run for run in below if run.events and not (run.journals or run.sacred or run.logs)]
    is_split = len(parts) > 1 and all(
        Path(run.path).parent == folder and Path(run.path).name in _SPLITS for run in parts
    )
    is_one_run = len(own.logs) == 1 or all(log.name in _STABLE_BASELINES_LOGS for log in own.logs)
    if own.events or is_split or (own.logs and is_one_run and len(below) == len(parts) <= 1):
        events = (*own.events, *(path for run in parts for path in run.events))
        yield dataclasses.replace(own, events=events)
        yield from (run for run in below if run not in parts)
    elif own.logs and is_one_run and len(own.logs) > 1:
        yield from (own, *below)
    else:
        yield from (RunFiles(str(log), logs=(log,)) for log in own.logs)
        yield from below
