"""The recordings of this process: which one its loggers feed, and how each begins and ends."""

from __future__ import annotations

import functools
import os

from .. import journal
from ..model import Timeline
from ..runtime import lifetime, threads
from ..runtime.boundary import Boundary
from ..runtime.settings import Settings, turned_off
from ..system import machine
from .recording import Recording
from .thread import run_monitor
from .workers import worker_monitor

#: Loggers feed the first of these. The recording that encloses a block waits behind the block's.
fed: list[Recording] = []
#: Those that a Sacred run has claimed. One that overlaps another is not fed by other loggers.
_claimed: dict[Recording, object] = {}
#: The journal of each watched block, which is kept in memory.
_blocks: dict[Recording, list[bytes]] = {}


def can_guard() -> bool:
    return not turned_off() and machine.can_be_guarded()


def recording(settings: Settings) -> Recording:
    """The recording that loggers feed, which begins at the first call. They all share it."""
    if not fed:
        threads.sheltered(functools.partial(_begin_feeding, Recording(settings)))
    return fed[0]


def writer_opened(settings: Settings, writer: object, folder: str) -> Recording:
    """Note a new writer. One on a new folder begins a new trial, if the steps then start again."""
    opened = recording(settings)
    if writer is not None:
        opened.include(writer)
    opened.writer_opened(_absolute(folder))
    return opened


def writer_closed(folder: str) -> None:
    for each in fed[:1]:
        each.trials.writer_closed(_absolute(folder))


def pause() -> None:
    """Count the time until the next update as idle, as between two cells of a notebook."""
    for each in fed[:1]:
        each.cutter.pause()


def claim(settings: Settings) -> Recording:
    """Give a Sacred run its recording. It takes over what the process had begun without one."""
    claimed, claimant = recording(settings), object()
    if claimed.is_block:
        return claimed
    if _claimed.setdefault(claimed, claimant) is not claimant:
        claimed = Recording(settings, stands_apart=True)
        _claimed[claimed] = claimant
        _start(claimed)
    claimed.become_own_run(settings)
    return claimed


def release(finished: Recording) -> None:
    """End a recording, unless it is that of a block, which only `end_block` ends."""
    if finished not in _blocks:
        if finished in fed:
            fed.remove(finished)
        _claimed.pop(finished, None)
        finished.finish()


def begin_block(settings: Settings) -> Recording:
    """Begin a recording that takes all that happens until `end_block`."""
    for enclosing in fed[:1]:
        enclosing.cutter.pause()
        enclosing.hears_workers = False
    block = Recording(settings, is_block=True)
    block.journal.add_mirror(_blocks.setdefault(block, []).append)
    _start(block)
    fed.insert(0, block)
    return block


def end_block(block: Recording) -> list[Timeline]:
    lines = _blocks.pop(block)
    release(block)
    for enclosing in fed[:1]:
        enclosing.cutter.pause()
        enclosing.hears_workers = True
    return journal.decode_all(b"".join(lines).splitlines(keepends=True))


def end_unclaimed() -> None:
    for each in fed[:]:
        if each not in _claimed:
            release(each)


def _begin_feeding(made: Recording) -> None:
    """Start a recording, unless another thread has added one first."""
    fed.append(made)
    if fed[0] is made:
        _start(made)
    else:
        fed.remove(made)
        made.abandon()


def _start(made: Recording) -> None:
    worker_monitor.stop()  # A process that records updates of its own has its own journal.
    made.start(run_monitor)


def _absolute(folder: str) -> str:
    return folder if "://" in folder else os.path.abspath(folder)


def _end_all() -> None:
    _blocks.clear()
    for each in [*fed, *_claimed]:
        with Boundary("finishing the journal"):
            release(each)


def _abandon_all() -> None:
    for each in [*fed, *_claimed]:
        each.abandon()
    for recordings in (fed, _claimed, _blocks):
        recordings.clear()


lifetime.at_exit(_end_all)
lifetime.after_fork(_abandon_all)
