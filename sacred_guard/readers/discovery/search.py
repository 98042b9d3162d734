"""Goes through a folder and those below it, and sorts the files into runs."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...model import Unreadable
from ...model.errors import InputError
from .. import journals
from ..formats import Detail, Format, RunLog, Scope, declared
from ..parsing.text import File
from . import refusals
from .runs import RunFiles, formats_of, merged_logs

_MAX_DEPTH = 12
_NEVER_RUNS = {"_sources", "_resources", "node_modules", "__pycache__", "site-packages"}
_NEVER_LOGS = {".py", ".sh", ".ipynb", ".md", ".yaml", ".yml", ".toml", ".png", ".pdf", ".html"}
#: Subfolders with these names are the parts of one run.
_SPLITS = {"train", "training", "validation", "val", "valid", "eval", "test"}
#: What is left of a name without this is the job's: slurm-7.out and slurm-7.err, job.o7 and
#: job.e7, and the three files in which Stable-Baselines3 tells of one run.
_KIND_OF_LOG = re.compile(
    r"(?:\.|^)(?:std)?(?:out|err)$|(?<=\.)[oe](?=\d+$)|^(?:progress\.(?:csv|json)|log\.txt)$"
)
_ONE_MORE_LOG = "it was taken as one more log of its folder's run; name it to check it alone"


@dataclass
class FoundRuns:
    runs: list[RunFiles] = field(default_factory=list)
    skipped: list[Unreadable] = field(default_factory=list)
    unreadable: list[Unreadable] = field(default_factory=list)


def run_of(folder: Path, files: Sequence[File]) -> RunFiles | None:
    """Return the run whose folder this is, if a journal or one of these files makes it one."""
    formats = [each for each in declared() if each.scope is not Scope.FILE]
    paths: dict[Format | None, list[Path]] = {}
    for file in files:
        with contextlib.suppress(OSError):
            paths.setdefault(next(formats_of(file, formats), None), []).append(file.path)
    logs = [RunLog(each, own) for each, own in paths.items() if each]
    guarded = journals.in_folder(folder)
    beside = [path for path in paths.get(None, ()) if path not in guarded]
    return RunFiles(str(folder), logs, guarded, folder, beside) if logs or guarded else None


def runs_in_file(path: Path, formats: Sequence[Format]) -> list[RunFiles]:
    """Return the file's run, or all of its runs if it is a store."""
    if formats and (run_ids := formats[0].run_ids):
        return [
            RunFiles(f"{path}#{run_id}", [RunLog(formats[0], [path], run_id)])
            for run_id in run_ids(path)
        ]
    return [RunFiles(str(path), [RunLog(each, [path]) for each in formats])]


class Search:
    def __init__(self, pattern: Format | None, max_depth: int = _MAX_DEPTH) -> None:
        loose = [each for each in declared() if each.scope is Scope.FILE]
        self._loose_formats = [pattern, *loose] if pattern else loose
        self._max_depth = max_depth
        self._seen: set[Path] = set()

    def under(self, folder: Path, depth: int = 0) -> FoundRuns:
        self._seen.add(folder.resolve())
        try:
            # A link such as wandb's latest-run comes last, so that its target keeps its own name.
            entries = sorted(folder.iterdir(), key=lambda path: (path.is_symlink(), path))
            entries = [path for path in entries if not path.name.startswith(".")]
            paths = [path for path in entries if path.is_file()]
            own = run_of(folder, list(map(File, paths)))
        except OSError as error:
            return FoundRuns(unreadable=[Unreadable(str(folder), str(error.strerror))])
        if own and (own.journals or own.owns_tree):
            return FoundRuns([own])
        found = FoundRuns()
        logs = self._logs(own.beside if own else paths, found)
        below = self._below(entries, depth, found)

        # Beside exact times, logs only repeat the story. Otherwise several logs are several runs.
        takes_logs = len(logs) == 1 or (own is not None and own.detail >= Detail.EXACT)
        members = [*([own] if own else []), *(logs if takes_logs else [])]
        parts = _parts_among(below, folder, members)
        found.runs += [*([] if takes_logs else logs), *(run for run in below if run not in parts)]
        if members or parts:
            doubtful = not parts and all(run.doubtful for run in members)
            if not found.runs and not doubtful:
                found.skipped.clear()  # The rest of one run's folder is checkpoints and the like.
            if takes_logs and len(logs) > 1:
                found.skipped += [Unreadable(log.path, _ONE_MORE_LOG) for log in logs]
            # One log among other runs is not the whole folder's run.
            path = members[0].path if found.runs and members else str(folder)
            run = RunFiles(path, merged_logs([*members, *parts]), folder=folder, doubtful=doubtful)
            found.runs.insert(0, run)
        return found

    def _logs(self, paths: Sequence[Path], found: FoundRuns) -> list[RunFiles]:
        """Make a run of each job's loose files. Stores' runs and skipped files go into `found`."""
        by_job: dict[str, list[RunFiles]] = {}
        for file in (File(path) for path in paths if path.suffix not in _NEVER_LOGS):
            try:
                formats = list(formats_of(file, self._loose_formats))
                if not formats:
                    raise InputError(refusals.reason(file))
                job = _KIND_OF_LOG.sub("|", file.name)
                runs = found.runs if formats[0].run_ids else by_job.setdefault(job, [])
                runs += runs_in_file(file.path, formats)
            except (InputError, OSError) as error:
                if not file.path.is_symlink():  # Such as wandb's links to its own debug logs.
                    found.skipped.append(Unreadable(str(file.path), refusals.explained(error)))
        return [
            RunFiles(
                own[0].path,
                merged_logs(own),
                doubtful=all(run.detail == Detail.GUESSED for run in own),
            )
            for own in by_job.values()
        ]

    def _below(self, entries: Sequence[Path], depth: int, found: FoundRuns) -> list[RunFiles]:
        """Find the runs in subfolders. What is skipped or unreadable there goes into `found`."""
        runs = []
        for folder in entries:
            if not folder.is_dir() or folder.name in _NEVER_RUNS or folder.resolve() in self._seen:
                continue
            if depth >= self._max_depth:
                reason = f"it is more than {self._max_depth} folders deep"
                found.skipped.append(Unreadable(str(folder), reason))
                continue
            inside = self.under(folder, depth + 1)
            if not (inside.runs or inside.unreadable) and len(inside.skipped) != 1:
                untimed = [each for each in inside.skipped if each.error == refusals.NO_TIMES]
                inside.skipped = untimed or [Unreadable(str(folder), "it holds no run")]
            runs += inside.runs
            found.skipped += inside.skipped
            found.unreadable += inside.unreadable
        return runs


def _parts_among(
    below: Sequence[RunFiles], folder: Path, own: Sequence[RunFiles]
) -> list[RunFiles]:
    """Pick the runs in subfolders that are only parts of this folder's run, `own`."""
    parts = [run for run in below if run.spreads and not run.journals and len(run.logs) == 1]
    are_splits = len(parts) > 1 and all(
        Path(run.path).parent == folder and Path(run.path).name in _SPLITS for run in parts
    )
    is_the_only_one = bool(own) and len(below) == 1
    return parts if are_splits or is_the_only_one or any(run.spreads for run in own) else []
