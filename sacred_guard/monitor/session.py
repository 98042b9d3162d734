"""The recording that this process's loggers feed, and how it begins and ends."""

from __future__ import annotations

import functools
import os
from typing import TYPE_CHECKING, Any

from ..runtime import lifetime, threads
from ..runtime.boundary import Boundary
from ..runtime.imports import OwnImports
from ..runtime.settings import Settings, turned_off
from ..system import machine
from .workers import startup

if TYPE_CHECKING:
    from ..model import Timeline
    from .recording import Recording

stand_by = startup.install

#: Loggers feed the first of these. Behind a block waits the recording that encloses it.
_fed: list[Recording] = []
#: Those that a Sacred run has claimed. One that overlaps another is not fed by other loggers.
_claimed: dict[Recording, object] = {}
_blocks: dict[Recording, list[bytes]] = {}


def can_guard() -> bool:
    return not turned_off() and machine.can_be_guarded()


def recording(settings: Settings, *, load_here: bool = False) -> Recording:
    """One process with several loggers is one run."""
    if not _fed:
        threads.sheltered(functools.partial(_begin_feeding, _new(settings), load_here))
    return _fed[0]


def _begin_feeding(made: Recording, load_here: bool) -> None:
    """Of two threads that make a recording at once, the first to add it wins."""
    _fed.append(made)
    if _fed[0] is made:
        made.start(load_here=load_here)
    else:
        _fed.remove(made)
        made.abandon()


def writer_opened(settings: Settings, writer: object, folder: str) -> Recording:
    """A writer on a new folder begins a new trial, if the steps then start again."""
    opened = recording(settings, load_here=True)
    if writer is not None:
        opened.include(writer)
    opened.writer_opened(_absolute(folder))
    return opened


def writer_closed(folder: str) -> None:
    for each in _fed[:1]:
        each.trials.writer_closed(_absolute(folder))


def _absolute(folder: str) -> str:
    return folder if "://" in folder else os.path.abspath(folder)


def pause() -> None:
    """The time until the next update is idle time, as between two cells of a notebook."""
    for each in _fed[:1]:
        each.cutter.pause()


def claim(settings: Settings) -> Recording:
    """A recording for one Sacred run. It takes over what the process had begun without one."""
    claimed, claimant = recording(settings, load_here=True), object()
    if claimed.is_block:
        return claimed
    if _claimed.setdefault(claimed, claimant) is not claimant:
        claimed = _new(settings, stands_apart=True)
        _claimed[claimed] = claimant
        claimed.start(load_here=True)
    claimed.become_own_run(settings)
    return claimed


def release(finished: Recording) -> None:
    if finished not in _blocks:
        if finished in _fed:
            _fed.remove(finished)
        _claimed.pop(finished, None)
        finished.finish()


def begin_block(settings: Settings) -> Recording:
    """A recording that takes all that happens until `end_block`, and keeps it in memory."""
    for enclosing in _fed[:1]:
        enclosing.cutter.pause()
        enclosing.leads = False
    block = _new(settings, is_block=True)
    block.start(load_here=True)
    block.journal.add_mirror(_blocks.setdefault(block, []).append)
    _fed.insert(0, block)
    return block


def end_block(block: Recording) -> list[Timeline]:
    from .. import journal

    lines = _blocks.pop(block)
    release(block)
    for enclosing in _fed[:1]:
        enclosing.cutter.pause()
        enclosing.leads = True
    return journal.decode_all(b"".join(lines).splitlines(keepends=True))


def end_unowned() -> None:
    for each in _fed[:]:
        if each not in _claimed:
            release(each)


def _end_all() -> None:
    _blocks.clear()
    for each in [*_fed, *_claimed]:
        with Boundary("finishing the journal"):
            release(each)


def _new(settings: Settings, **options: Any) -> Recording:
    with OwnImports():  # Not at start-up: a program may never log.
        from .recording import Recording

    startup.end()
    return Recording(settings, **options)


def _after_fork() -> None:
    for each in [*_fed, *_claimed]:
        each.abandon()
    for recordings in (_fed, _claimed, _blocks):
        recordings.clear()


lifetime.at_exit(_end_all)
lifetime.after_fork(_after_fork)
