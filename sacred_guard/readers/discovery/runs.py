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
    #: The one fit that is wanted, counted from one, of a log that holds several.
    fit: int = 0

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
        """Read a timeline for each process. Of several fits, it is the latest one's."""
        return list(self.read_fits().values())[-1]

    def read_fits(self) -> dict[str, list[Timeline]]:
        """Read each fit as a run of its own. If there are several, they are called train.log#2."""
        guarded = journals.timelines(self.journals)
        has_updates = any(timeline.windows for timeline in guarded)
        leads = guarded[:1] if has_updates else self._from_logs(guarded)
        fits = [[self._where_it_ran(lead)._described(lead), *guarded[1:]] for lead in leads]
        if self.fit > len(fits):
            raise InputError(f"it has no such run, for its last is number {len(fits)}")
        if len(fits) == 1:
            return {self.path: fits[0]}
        numbers = [self.fit] if self.fit else range(1, len(fits) + 1)
        return {f"{self.path}#{number}": fits[number - 1] for number in numbers}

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

    def _from_logs(self, guarded: Sequence[Timeline]) -> list[Timeline]:
        found, errors = [[each] for each in guarded[:1]], []
        for log in self._logs_to_try():
            try:
                found.append(log.fits())
            except InputError as error:
                is_the_only_hope = log in self.logs and not any(fits[-1].windows for fits in found)
                if log.format.detail > Detail.GUESSED or not found or is_the_only_hope:
                    errors.append(error)
                continue
            if log.format.detail >= Detail.EXACT and timelines.has_enough(found[-1][0]):
                break
        every = list(itertools.chain(*found))
        if errors and not any(map(timelines.has_enough, every)):
            raise errors[0]
        if not found:
            return [Timeline("an empty log", [])]
        damage = [note for timeline in every for note in timeline.notes if note.kind == "truncated"]
        damage += [Note("damaged_input", f"Another log was judged, for {each}.") for each in errors]
        fits = timelines.without_false_starts(timelines.fullest_fits(found))
        return [_completed(fit, with_liveness(every[0]), damage) for fit in fits]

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
                    if rates := RunLog(each, [path]).fits()[-1].printed_rates:
                        return rates
        return ()


def _completed(best: Timeline, first: Timeline, damage: Sequence[Note]) -> Timeline:
    """Add what the most detailed log knows best, even if it has too few updates to be judged."""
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
