"""One module for each format. Its `FORMAT` says how it is recognised, and nothing else lists it."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from pathlib import Path
from typing import NamedTuple

from ...model import Timeline
from ..parsing.text import File


class Scope(Enum):
    """How much around a recognised file belongs to its run."""

    FILE = auto()  # It can lie anywhere, as a console log does.
    FOLDER = auto()  # Its folder is one run, though the folders below may be others.
    TREE = auto()  # Its folder is one run, with all that is below.


class Detail(IntEnum):
    """How much a format tells. Of one run's logs, the highest is tried first."""

    GUESSED = auto()  # Lines and columns that are understood by their wording alone.
    PRINTED = auto()  # A known layout, with rounded times or episodes for updates.
    EXACT = auto()  # The time of each logged point.
    EXPLAINING = auto()  # Also something that can show a cause.


class RunLog(NamedTuple):
    """The files that one format has of one run."""

    format: Format
    paths: Sequence[Path]
    run_id: str = ""  # In a store of many runs.

    @property
    def path(self) -> Path:
        return self.paths[0]

    def fits(self) -> list[Timeline]:
        """Read a timeline for each model that was trained. Most logs hold one."""
        found = self.format.read(self)
        return found if isinstance(found, list) else [found]


@dataclass(frozen=True)
class Format:
    """How to recognise and read one format. It has no lambdas, as it is sent to other processes."""

    recognises: Callable[[File], bool]
    read: Callable[[RunLog], Timeline | list[Timeline]]
    detail: Detail
    scope: Scope = Scope.FILE
    #: No other format is tried on a file of this one, where its layout leaves no doubt.
    exclusive: bool = True
    #: One run may put files into subfolders, as `add_scalars` and Keras do with event files.
    spreads: bool = False
    #: The subfolder in which the run's console output is kept.
    logs_in: str = ""
    #: It may hold a rate that averages over the whole run, which a report explains.
    prints_rate: bool = False
    #: For a store of many runs, their ids.
    run_ids: Callable[[Path], Sequence[str]] | None = None
    #: For a run that gets a new folder when it is resumed, what its files have in common.
    identity: Callable[[Path], Hashable] | None = None


@functools.cache
def declared() -> tuple[Format, ...]:
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    found = [importlib.import_module(f"{__name__}.{name}").FORMAT for name in names]
    return tuple(sorted(found, key=lambda each: -each.detail))
