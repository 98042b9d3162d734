"""Reads one run from the most detailed of its logs that has enough updates."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...model import Note, Timeline
from ...model.errors import InputError
from .. import journals
from ..formats import Detail, Format, RunLog, Scope, declared
from ..liveness import with_liveness
from ..parsing import configs
from ..parsing.text import File
from ..timing import timelines


def formats_of(file: File, formats: Iterable[Format]) -> Iterator[Format]:
    """Yield a file's formats. A console log can have several, such as bars and stamped lines."""
    for each in formats:
        if each.recognises(file):
            yield each
            if each.exclusive:
                return


@dataclass(frozen=True, eq=False)
class RunFiles:
    """All the files of one run."""

    path: str
    logs: Sequence[RunLog] = ()
    journals: Sequence[Path] = ()
    #: Where its settings may lie.
    folder: Path | None = None
    #: The other files of its folder, which are looked into only if they are needed.
    beside: Sequence[Path] = ()
    #: It was found in a folder by its wording alone, so it may be no run at all.
    doubtful: bool = False
    #: For a run that does not give its own.
    name: str = ""

    @property
    def paths(self) -> list[Path]:
        return [*self.journals, *(path for log in self.logs for path in log.paths)]

    @property
    def detail(self) -> Detail:
        if self.journals:
            return Detail.EXPLAINING
        return max((log.format.detail for log in self.logs), default=Detail.GUESSED)

    @property
    def owns_tree(self) -> bool:
        return any(log.format.scope is Scope.TREE for log in self.logs)

    @property
    def spreads(self) -> bool:
        return any(log.format.spreads for log in self.logs)

    @property
    def identity(self) -> Hashable:
        """What the starts of one resumed run have in common."""
        shared = (log.format.identity(log.path) for log in self.logs if log.format.identity)
        return next(shared, self.path)

    def read(self) -> list[Timeline]:
        guarded = journals.timelines(self.journals)
        if not any(timeline.windows for timeline in guarded):
            guarded[:1] = [self._from_logs(guarded)]
        return [self._where_it_ran(guarded[0])._described(guarded[0]), *guarded[1:]]

    def _where_it_ran(self, lead: Timeline) -> RunFiles:
        """Return the run's own files, if its journal lies in an `out` folder and names them."""
        home = Path(lead.process.home) if lead.process and lead.process.home else None
        with contextlib.suppress(OSError):
            if home and self.folder and not home.samefile(self.folder) and not self.logs:
                return RunFiles(self.path, folder=home, beside=files_in(home), name=home.name)
        return self

    def _logs_to_try(self) -> Iterator[RunLog]:
        yield from sorted(self.logs, key=lambda log: -log.format.detail)
        loose = [each for each in declared() if each.scope is Scope.FILE and not each.run_ids]
        below = [log.path.parent / log.format.logs_in for log in self.logs if log.format.logs_in]
        for path in itertools.chain(self.beside, *map(files_in, below)):
            with contextlib.suppress(OSError):
                yield from [RunLog(each, [path]) for each in formats_of(File(path), loose)]

    def _from_logs(self, guarded: Sequence[Timeline]) -> Timeline:
        found, errors = list(guarded[:1]), []
        for log in self._logs_to_try():
            try:
                found.append(log.read())
            except InputError as error:
                if log.format.detail > Detail.GUESSED or not found:
                    errors.append(error)
                continue
            if log.format.detail >= Detail.EXACT and timelines.has_enough(found[-1]):
                break
        if errors and not any(map(timelines.has_enough, found)):
            raise errors[0]
        if not found:
            return Timeline("an empty log", [])
        best, first = timelines.fullest(found), with_liveness(found[0])
        damage = [note for timeline in found for note in timeline.notes if note.kind == "truncated"]
        damage += [Note("damaged_input", f"Another log was judged, for {each}.") for each in errors]
        # The most detailed log may have too few updates, and still know the rest best.
        return dataclasses.replace(
            best,
            notes=tuple(dict.fromkeys([*damage, *best.notes])),
            snapshots=best.snapshots or first.snapshots,
            machine_wide=first.machine_wide,
            problems=first.problems,
            blind_spots=first.blind_spots,
            finished=first.finished,
            state=first.state or (None if first.death else best.state),
            death=first.death,
            peaks=first.peaks,
            name=first.name or best.name,
            host=first.host or best.host,
            config=first.config or best.config,
        )

    def _described(self, timeline: Timeline) -> Timeline:
        if self.folder:
            timeline = configs.described(timeline, self.folder)
        rates = timeline.printed_rates or self._printed_rates()
        return dataclasses.replace(timeline, name=timeline.name or self.name, printed_rates=rates)

    def _printed_rates(self) -> Sequence[tuple[float, float]]:
        """Find a printed rate in any log of the run. Its fall alarms people, so it is explained."""
        printers = [each for each in declared() if each.prints_rate]
        for path in [*(log.path for log in self.logs), *self.beside]:
            with contextlib.suppress(OSError, InputError):
                for each in formats_of(File(path), printers):
                    if rates := RunLog(each, [path]).read().printed_rates:
                        return rates
        return ()


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if path.is_file())


def merged_logs(runs: Sequence[RunFiles]) -> list[RunLog]:
    """Merge the runs' logs of each format into one, except for loose files."""
    logs: list[RunLog] = []
    together: dict[Format, list[Path]] = {}
    for log in (log for run in runs for log in run.logs):
        if log.format.scope is Scope.FILE:
            logs.append(log)
        else:
            together.setdefault(log.format, []).extend(log.paths)
    return [*(RunLog(each, paths) for each, paths in together.items()), *logs]
