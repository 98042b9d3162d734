"""Describes where a thread stands, and whom it waits for, from inside its process or outside."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

from ..model import Site
from ..model.recorded.silence import Awaited, ThreadState
from ..runtime.libraries import is_guard
from ..runtime.secrets import redact
from . import user_code
from .frames import Call
from .loops import Place, loops_around
from .sites import site_of

_DEBUGGERS = ("bdb", "pdb", "pydevd", "_pydevd_bundle", "debugpy")
#: These hand work to a thread or to a process, and which of them is known only to the pool.
_POOLS = ("concurrent.futures", "multiprocessing.pool", "joblib")
_WORKERS = (*_POOLS, "multiprocessing", "subprocess", "torch.utils.data")
_THREADS = ("threading", "queue")
#: A frame of one of these starts a thread or a worker, and calls the user's function just once.
_STARTERS = ("threading", "multiprocessing.process")


def state_of(name: str, stack: Sequence[Call], *, writes_output: bool = False) -> ThreadState:
    """Describe a thread that stands on this stack, which begins innermost.

    `writes_output` says that the system has it in a write to standard output or error.
    """
    libraries = list(takewhile(lambda call: not call.is_users, stack))
    users = stack[len(libraries) :]
    site = site_of(stack) or _site_of_log_call(libraries, users)
    if site and writes_output:
        site = site._replace(kind="logging")
    awaits = _awaited(site, libraries)
    # A worker's own pipe or queue is its source of work, however deep the code that reads it.
    is_fed = any(_is_in(call, "multiprocessing") for call in libraries) or (
        name != "MainThread" and _is_in_outer_loop(stack)
    )
    lines = user_code.lines_around(site.file, site.line) if site else {}
    return ThreadState(
        name,
        still_s=0,
        motion="debugged" if any(_is_in(call, *_DEBUGGERS) for call in libraries) else "blocked",
        site=site,
        source=redact(lines.get(site.line, "").strip(), is_code=True) if site else "",
        awaits=awaits,
        is_idle=all(call.file.startswith("<") for call in users if call.is_users)
        or bool(site and site.waits and is_fed),
    )


def is_started_directly(stack: Sequence[Call]) -> bool:
    """Whether the user's outermost function is the thread's whole work, and no task of a pool."""
    outer = takewhile(lambda call: not call.is_users, reversed(stack))
    return all(_is_in(call, *_STARTERS) for call in outer)


def pools_in(stack: Sequence[Call]) -> set[str]:
    """Name the kinds of pool that have a frame on this stack."""
    return {pool for pool in _POOLS for call in stack if _is_in(call, pool)}


def _is_in_outer_loop(stack: Sequence[Call]) -> bool:
    """Whether the user's only frame is a thread's own function, and is in a loop."""
    users = [call for call in stack if call.is_users]
    places = [Place(user_code.paths.get(c.file, ""), c.function, c.line) for c in users]
    return len(users) == 1 and is_started_directly(stack) and bool(loops_around(places[0]))


def _site_of_log_call(libraries: Sequence[Call], users: Sequence[Call]) -> Site | None:
    """Give the user's line of a log call that passes through the guard, which has no site."""
    site = site_of(users) if any(is_guard(call.module) for call in libraries) else None
    return site and site._replace(kind="logging")


def _awaited(site: Site | None, libraries: Sequence[Call]) -> Awaited:
    if site is None or site.kind == "logging":
        return ""
    if site.kind == "communication":
        return "rank"
    if any(_is_in(call, *_WORKERS) for call in libraries):
        return "worker"
    return "thread" if libraries and _is_in(libraries[0], *_THREADS) else ""


def _is_in(call: Call, *modules: str) -> bool:
    return not call.is_users and f"{call.module}.".startswith(tuple(f"{m}." for m in modules))
