"""Remembers the threads and workers of this process that died, and of what."""

from __future__ import annotations

import dataclasses
from collections import deque
from time import perf_counter
from types import TracebackType

from ...model import Site
from ...model.recorded.silence import HelperDeath
from ...runtime import lifetime
from ...runtime.secrets import redact
from ...stacks.frames import stack_at_raise, users_place

_MAX_ERROR_CHARACTERS = 200

#: The latest deaths, each with its moment, by `perf_counter`.
_deaths: deque[tuple[float, HelperDeath]] = deque(maxlen=8)
lifetime.after_fork(_deaths.clear)


def note_thread(name: str, error: BaseException, trace: TracebackType | None) -> None:
    place = users_place(stack_at_raise(trace))
    site = place and Site("code", *place, callee="")
    text = next((each for each in error.args if type(each) is str), "")
    told = redact(f"{type(error).__name__}: {text}".removesuffix(": "))[:_MAX_ERROR_CHARACTERS]
    _deaths.append((perf_counter(), HelperDeath(name, False, 0, error=told, site=site)))


def note_worker(pid: int, exit_code: int | None) -> None:
    name = f"pid {pid}"
    if all(death.name != name for _, death in _deaths.copy()):
        _deaths.append((perf_counter(), HelperDeath(name, True, 0, exit_code)))


def before(last_update: float) -> tuple[HelperDeath, ...]:
    return tuple(
        dataclasses.replace(death, before_s=last_update - moment)
        for moment, death in _deaths.copy()
    )
