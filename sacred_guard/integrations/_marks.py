"""Tells the update clock of a step that no logger shows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from ..monitor import session
from ..monitor.updates.clock import Trust
from ..runtime.boundary import Boundary
from ..runtime.settings import Settings

T = TypeVar("T")

marking = Boundary("marking an update")
_SOURCE_NAMES = {trust: trust.name.lower() for trust in Trust}  # An enum's `name` is slow.


def mark(settings: Settings, trust: Trust, name: str, step: float | None = None) -> None:
    with marking:
        session.recording(settings).clock.source(_SOURCE_NAMES[trust], trust).mark(name, step)


def mark_each(items: Iterable[T], mark_one: Callable[[], None]) -> Iterator[T]:
    for item in items:
        mark_one()
        yield item
