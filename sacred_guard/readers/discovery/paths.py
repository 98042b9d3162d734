"""Finds the runs that a path from the user stands for."""

from __future__ import annotations

import contextlib
import dataclasses
import fnmatch
from collections.abc import Hashable, Sequence
from pathlib import Path

from ... import journal
from ...model.errors import InputError
from ...runtime.settings import OWN_FOLDER
from .. import journals
from ..formats import Detail, Format, declared
from ..parsing.text import File, require_readable
from . import refusals, search
from .runs import RunFiles, files_in, formats_of, merged_logs
from .search import FoundRuns

#: How far below its run's folder a file can lie, as MLflow's metrics/train/loss does.
_MAX_LEVELS_UP = 3


def find_runs(name: str, pattern: Format | None = None) -> FoundRuns:
    """Find the runs at a path. The user's `pattern` goes before other formats of loose files."""
    path, store = Path(name), Path(name.rpartition("#")[0])
    if name and path.is_dir():
        found = search.Search(pattern).under(path)
        if not found.runs and not found.unreadable:
            reasons = map(str, found.skipped[:5])
            raise InputError("\n  ".join(["found no run in this folder", *reasons]))
        return dataclasses.replace(found, runs=_joined_across_folders(found.runs))
    if path.is_file():
        return FoundRuns(_from_file(File(path, named=True), pattern))
    if name and path.exists():
        raise InputError("this is neither a regular file nor a folder")
    if "#" not in name or not store.exists():
        raise InputError("no such file or folder")
    # A report calls one run of a store mlflow.db#ID, and one fit of a log train.log#2.
    runs, number = find_runs(str(store), pattern).runs, name.rpartition("#")[2]
    if len(runs) == 1 and Path(runs[0].path) == store and number.isdecimal() and int(number):
        return FoundRuns([dataclasses.replace(runs[0], fit=int(number))])
    runs = [run for run in runs if Path(run.path) == path]
    if not runs:
        raise InputError(f"{store.name} has no such run")
    return FoundRuns(runs)


def _from_file(file: File, pattern: Format | None) -> list[RunFiles]:
    path = file.path
    if fnmatch.fnmatch(file.name, journal.PATTERN):
        home = path.parent.parent if path.parent.name == OWN_FOLDER else path.parent
        return [RunFiles(str(path), journals=[path], folder=home)]
    formats = [pattern] if pattern else list(formats_of(file, declared()))
    if pattern or (formats and formats[0].run_ids):
        return search.runs_in_file(path, formats)
    if not formats and refusals.lacks_times(file):
        raise InputError(f"{refusals.NO_TIMES}. {_where_times_are(path)}")
    if run := _run_around(file, is_a_log=bool(formats) and formats[0].detail < Detail.EXACT):
        named = dataclasses.replace(run, path=str(path)) if formats else run
        return _joined_across_folders([named])
    if not formats and file.excerpt.strip():
        require_readable(path)
        raise InputError(refusals.reason(file))
    return search.runs_in_file(path, formats)


def _run_around(file: File, is_a_log: bool) -> RunFiles | None:
    """Find the run in whose folder a file lies.

    Event files beside a console log or a table may be another run's, so they do not replace it.
    Episodes are no tracker's files, and replace nothing.
    """
    above = list(file.path.absolute().parents)[1:_MAX_LEVELS_UP]
    for folder in [file.path.parent, *above]:
        with contextlib.suppress(OSError):
            files = [file if each == file.path else File(each) for each in files_in(folder)]
            run = search.run_of(folder, files)
            if run is None:
                continue
            is_tracked = run.journals or (run.detail >= Detail.EXACT and not is_a_log)
            if run.owns_tree or (folder not in above and is_tracked):
                return run
    return None


def _where_times_are(path: Path) -> str:
    folder = path.parent
    if folder.absolute().name.startswith("checkpoint"):
        folder = folder.parent if folder.name else folder.absolute().parent
    runs = search.Search(None, max_depth=2).under(folder).runs
    if len(runs) > 1:  # Then a console log nearby may be any job's.
        runs = [run for run in runs if run.detail >= Detail.EXACT]
    if not runs:
        return "Check the job's console log or its event files instead"
    return f"{max(runs, key=lambda run: run.detail).paths[0]} has them"


def _joined_across_folders(runs: Sequence[RunFiles]) -> list[RunFiles]:
    """Join the processes of a guarded job, and the starts of a resumed run, from their folders."""
    homes = {path: run for run in runs for path in run.journals}
    jobs = [dataclasses.replace(homes[own[0]], journals=own) for own in journals.group(list(homes))]
    starts: dict[Hashable, list[RunFiles]] = {}
    for run in runs:
        if not run.journals:
            starts.setdefault(run.identity, []).append(run)
    resumed = [dataclasses.replace(own[0], logs=merged_logs(own)) for own in starts.values()]
    return jobs + resumed
