"""What was recorded while no update came."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from .places import Site

#: A thread is blocked in one call, goes round a loop whose end comes no nearer, is in a native
#: call that holds the GIL, or is held by a debugger.
Motion = Literal["blocked", "looping", "holds_gil", "debugged"]
#: Who could end a wait, as far as the library's frames tell.
Awaited = Literal["", "thread", "worker", "rank"]


@dataclass(frozen=True)
class ThreadState:
    """Where one thread stands. A process that cannot be looked into counts as one thread."""

    name: str
    still_s: float  # Since it last got somewhere, or else since it was first looked at.
    has_moved: bool = False  # It got somewhere while it was looked at.
    motion: Motion = "blocked"  # What it has done for those seconds.
    site: Site | None = None
    source: str = ""  # The text of the site's line.
    awaits: Awaited = ""
    partners: tuple[str, ...] = ()  # The threads that share the queue or lock that it waits on.
    is_serving: bool = False  # It is in the outer loop of a background thread or a worker.
    is_idle: bool = False  # It only waits to be given work, or to be rid of a result.
    worker: str = ""  # The name of its process, unless that is the one that trains.


@dataclass(frozen=True)
class HelperDeath:
    """A thread that an exception ended, or a worker that did not end well."""

    name: str
    is_worker: bool
    before_s: float  # How long before the last update. It is below zero for a later death.
    exit_code: int | None = None  # Below zero for a signal, as `multiprocessing` gives it.
    error: str = ""
    site: Site | None = None  # Where the exception was raised.


@dataclass(frozen=True)
class Silence:
    """The time since the last update, as it stood at the latest look."""

    at: float  # On the clock of `Window.end`.
    seconds: float
    trainer: ThreadState
    in_loop: bool  # The loop that made the last update is still on the stack.
    usual_s: float = 0  # What an update took. It is zero until two have been seen.
    longest_s: float = 0
    others: tuple[ThreadState, ...] = ()  # The process's other threads, and those of its workers.
    deaths: tuple[HelperDeath, ...] = ()
