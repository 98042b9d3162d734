"""Places in the user's code."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple


class Frame(NamedTuple):
    """A line of the user's code. `file` is short, and unique within one process."""

    function: str
    file: str
    line: int


@dataclass(frozen=True)
class Location:
    """The line to change, with its text as it was when the run was recorded."""

    file: str
    line: int
    function: str
    source: str


class Site(NamedTuple):
    """The user's innermost line on a sampled stack, and the library function that it was in."""

    kind: str  # logging, environment, learner, communication, data, io, evaluation or code
    function: str
    file: str
    line: int
    callee: str
    callers: tuple[Frame, ...] = ()  # The user's frames around it, outermost first.

    def __str__(self) -> str:
        place = f"{self.function} ({self.file}:{self.line})"
        return f"{place} -> {self.callee}" if self.callee else place
