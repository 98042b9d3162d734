"""The files of one run, and the choice among them."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..model import Note, Timeline
from ..model.errors import InputError
from . import configs, journals, timelines
from .formats import Detail, Format, Scope, Source, declared
from .text import File


class Account(NamedTuple):
    """What the files of one format tell of a run."""

    format: Format
    source: Source


def formats_of(file: File, formats: Iterable[Format]) -> Iterator[Format]:
    """A console log can be of several at once: it may hold both bars and timestamped lines."""
    for each in formats:
        if each.recognises(file):
            yield each
            if each.exclusive:
                return


@dataclass(frozen=True, eq=False)
class RunFiles:
    """Several files may tell the same story. The most detailed one that tells enough is used."""

    path: str
    accounts: Sequence[Account] = ()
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
        return [*self.journals, *(path for _, source in self.accounts for path in source.paths)]

    @property
    def detail(self) -> Detail:
        if self.journals:
            return Detail.EXPLAINING
        return max((each.detail for each, _ in self.accounts), default=Detail.GUESSED)

    @property
    def owns_tree(self) -> bool:
        return any(each.scope is Scope.TREE for each, _ in self.accounts)

    @property
    def spreads(self) -> bool:
        return any(each.spreads for each, _ in self.accounts)

    @property
    def identity(self) -> Hashable:
        """The same for the starts of one resumed run."""
        shared = (each.identity(source.paths[0]) for each, source in self.accounts if each.identity)
        return next(shared, self.path)

    def read(self) -> list[Timeline]:
        guarded = journals.timelines(self.journals) if self.journals else []
        if not any(timeline.windows for timeline in guarded):
            guarded[:1] = [self._without_the_guard(guarded)]
        return [self._where_it_ran(guarded[0])._described(guarded[0]), *guarded[1:]]

    def _where_it_ran(self, lead: Timeline) -> RunFiles:
        """A journal in the folder given as `out` names the folder that has the run's own files."""
        home = Path(lead.process.home) if lead.process and lead.process.home else None
        with contextlib.suppress(OSError):
            if home and self.folder and not home.samefile(self.folder) and not self.accounts:
                return RunFiles(self.path, folder=home, beside=_files_in(home), name=home.name)
        return self

    def _accounts(self) -> Iterator[Account]:
        yield from sorted(self.accounts, key=lambda account: -account.format.detail)
        loose = [each for each in declared() if each.scope is Scope.FILE and not each.run_ids]
        below = [
            path
            for each, source in self.accounts
            if each.logs_in
            for path in _files_in(source.paths[0].parent / each.logs_in)
        ]
        for path in [*self.beside, *below]:
            with contextlib.suppress(OSError):
                yield from [Account(each, Source([path])) for each in formats_of(File(path), loose)]

    def _without_the_guard(self, guarded: Sequence[Timeline]) -> Timeline:
        found, errors = list(guarded[:1]), []
        for each, source in self._accounts():
            try:
                found.append(each.read(source))
            except InputError as error:
                if each.detail > Detail.GUESSED or not found:
                    errors.append(error)
                continue
            if each.detail >= Detail.EXACT and _is_enough(found[-1]):
                break
        if errors and not any(map(_is_enough, found)):
            raise errors[0]
        if not found:
            return Timeline("an empty log", [])
        best, first = timelines.fullest(found), found[0]
        harm = [note for timeline in found for note in timeline.notes if note.kind == "truncated"]
        harm += [Note("damaged_input", f"Another log was judged, for {each}.") for each in errors]
        # The most detailed account may have too few updates, and still know the rest best.
        return dataclasses.replace(
            best,
            notes=tuple(dict.fromkeys([*harm, *best.notes])),
            snapshots=best.snapshots or first.snapshots,
            machine_wide=first.machine_wide,
            problems=first.problems,
            finished=first.finished,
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
        """A falling printed rate is what alarms people, so it is explained whatever was judged."""
        printers = [each for each in declared() if each.prints_rate]
        for path in [*(source.paths[0] for _, source in self.accounts), *self.beside]:
            with contextlib.suppress(OSError, InputError):
                for each in formats_of(File(path), printers):
                    if rates := each.read(Source([path])).printed_rates:
                        return rates
        return ()


def _files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if path.is_file())


def merged_accounts(runs: Sequence[RunFiles]) -> list[Account]:
    """Loose files are read one by one, and those of any other format together."""
    accounts: list[Account] = []
    together: dict[Format, list[Path]] = {}
    for account in (account for run in runs for account in run.accounts):
        if account.format.scope is Scope.FILE:
            accounts.append(account)
        else:
            together.setdefault(account.format, []).extend(account.source.paths)
    return [*(Account(each, Source(paths)) for each, paths in together.items()), *accounts]


def _is_enough(timeline: Timeline) -> bool:
    return timelines.update_count(timeline) >= timelines.ENOUGH_UPDATES
