"""The files of one run, and the choice among them."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..model import Timeline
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
        if not any(timeline.samples for timeline in guarded):
            guarded[:1] = [self._without_the_guard(guarded)]
        lead = self._with_printed_rates(guarded[0])
        return [configs.described(lead, self.folder) if self.folder else lead, *guarded[1:]]

    def _accounts(self) -> Iterator[Account]:
        yield from sorted(self.accounts, key=lambda account: -account.format.detail)
        loose = [each for each in declared() if each.scope is Scope.FILE and not each.run_ids]
        for path in self.beside:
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
        best = timelines.fullest(found or [Timeline("an empty log", [])])
        harm = [note for timeline in found for note in timeline.notes if note.kind == "truncated"]
        return dataclasses.replace(
            best,
            notes=tuple(dict.fromkeys([*harm, *best.notes])),
            problems=[problem for timeline in guarded[:1] for problem in timeline.problems],
        )

    def _with_printed_rates(self, timeline: Timeline) -> Timeline:
        """A falling printed rate is what alarms people, so it is explained whatever was judged."""
        if timeline.printed_rates:
            return timeline
        printers = [each for each in declared() if each.prints_rate]
        for path in [*(source.paths[0] for _, source in self.accounts), *self.beside]:
            with contextlib.suppress(OSError, InputError):
                for each in formats_of(File(path), printers):
                    if rates := each.read(Source([path])).printed_rates:
                        return dataclasses.replace(timeline, printed_rates=rates)
        return timeline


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
