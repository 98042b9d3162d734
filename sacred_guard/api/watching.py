"""`watch`: one block of code, judged as one run."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

from ..model import Timeline
from ..monitor import session
from ..monitor.ending import exits
from ..runtime.boundary import Boundary
from ..runtime.imports import OwnImports
from ..runtime.settings import Settings
from . import installation
from .reports import Report


class Watched:
    """What `watch` yields."""

    def __init__(self, settings: Settings) -> None:
        self._name, self._horizon = settings.out or "the watched block", settings.horizon or None
        self._timelines: Sequence[Timeline] | None = None

    @functools.cached_property
    def report(self) -> Report:
        """What `check` would say of the block. It exists once the block has ended, in any way."""
        if self._timelines is None:
            raise RuntimeError("the report is ready when the `with` block has ended")
        with OwnImports():
            from .judging import judge

            timelines = self._timelines or [Timeline("journal", ())]
            return Report((judge(self._name, timelines, self._horizon),))


@contextlib.contextmanager
def watch(**settings: Any) -> Iterator[Watched]:
    """Guard the block, with the settings of `install`, and leave nothing patched or running."""
    watched = Watched(Settings.load(**settings))
    timelines: list[Timeline] = []

    def end(recording: Any, kind: object, error: BaseException | None, trace: object) -> None:
        with Boundary("ending a watched block"):
            recording.state = exits.state_after(error)
            timelines.extend(session.end_block(recording))

    with contextlib.ExitStack() as ending:
        ending.callback(setattr, watched, "_timelines", timelines)
        if session.can_guard():
            chosen = ending.enter_context(installation.installed_for_a_block(**settings))
            with Boundary("beginning a watched block"):
                ending.push(functools.partial(end, session.begin_block(chosen)))
        yield watched
