"""Looks at the threads of this process again and again, and says where each one stands."""

from __future__ import annotations

import dataclasses
import os
import threading
from collections import ChainMap
from collections.abc import Hashable, Mapping, Sequence
from itertools import takewhile
from typing import Any

from ...model.recorded.silence import ThreadState
from ...stacks import standing, user_code
from ...stacks.device_waits import GpuUse
from ...stacks.frames import Trace, stack_of
from ...stacks.loops import Loop, Place, loops_around
from ...stacks.reader import StackReader
from ...system import machine
from ..heap.variables import locals_of, programs_frames
from . import values
from .progress import Look, Progress

#: A look takes a fraction of a millisecond for each thread, during which training cannot go on.
_MAX_THREADS = 64


def places_of(stack: Sequence[Trace]) -> tuple[Place, ...]:
    """Return the user's frames of a stack, outermost first."""
    return tuple(
        Place(code.co_filename, code.co_name, line or 0)
        for code, line, namespace in reversed(stack)
        if user_code.is_users(namespace)
    )


class ThreadsWatch:
    """Follows one thread that matters most, and once that one is still, the others too."""

    def __init__(self, lead: int, training: Sequence[Place] = (), *, is_rank: bool = False) -> None:
        """`training` is where the lead thread made its last update, if it makes any."""
        self._lead, self._is_rank = lead, is_rank
        self._training = {(place.path, loop) for place in training for loop in loops_around(place)}
        self._reader, self._gpu_use = StackReader(), GpuUse()
        self._progress: dict[int, Progress] = {}
        self._skipped: set[Hashable] = set()  # Loops that have been seen to `continue`.
        self._has_seen_all = False

    @property
    def lead_is_still(self) -> bool:
        return self._lead in self._progress and self._progress[self._lead].still_s > 0

    def look(self, seconds: float, *, everyone: bool) -> None:
        """Look at the lead thread or at all of them, so many seconds after the last look."""
        before, self._progress = self._progress, {}
        for thread in self._threads(everyone):
            look = self._look_at(thread)
            if progress := before.get(thread.ident or 0):
                progress.note(look, seconds)
            self._progress[thread.ident or 0] = progress or Progress(look)
        self._has_seen_all = everyone

    def states(self) -> list[ThreadState]:
        """Describe the threads of the last look that still live, the lead thread first."""
        threads = [
            each for each in self._threads(self._has_seen_all) if each.ident in self._progress
        ]
        names = [thread.name for thread in threads]
        names = [f"{n} #{at}" if n in names[:at] else n for at, n in enumerate(names)]
        described = [self._describe(thread, name) for thread, name in zip(threads, names)]
        return [
            dataclasses.replace(
                state,
                partners=tuple(
                    other.name
                    for other, _, known in described
                    if other is not state and awaited & known
                ),
            )
            for state, awaited, _ in described
        ]

    def _threads(self, everyone: bool) -> list[threading.Thread]:
        others = (each for each in threading.enumerate() if each.ident != threading.get_ident())
        chosen = (each for each in others if everyone or each.ident == self._lead)
        return sorted(chosen, key=lambda thread: thread.ident != self._lead)[:_MAX_THREADS]

    def _stack(self, thread: threading.Thread) -> list[Trace]:
        """Return its stack, without the frames that a forked worker has kept from its parent."""
        stack = stack_of(thread.ident or 0)
        return stack[: len(self._reader.calls(stack))]

    def _look_at(self, thread: threading.Thread) -> Look:
        stack = self._stack(thread)
        places, site = places_of(stack), self._reader.site(stack)
        codes = [code for code, _, namespace in reversed(stack) if user_code.is_users(namespace)]
        variables = _variables(thread, only_users=True) if places else {}
        served = self._served_loop(thread, stack)
        open_loops: dict[Hashable, bool] = {}
        items: dict[Hashable, Hashable] = {}
        counters: dict[Hashable, float] = {}
        callers: tuple[Hashable, ...] = ()
        known: Mapping[str, Any] = {}
        for place, code in zip(places, codes):
            known = variables.get(id(code), {})
            arguments = values.fingerprints(code.co_varnames[: code.co_argcount], known)
            for loop in loops_around(place):
                # The same loop in a call with other arguments is another loop.
                unchanging = (each for each in arguments if each[0] not in loop.names)
                key = callers, place.path, loop.first, tuple(unchanging)
                self._skipped.update([key] if place.line in loop.skips else ())
                # The loop of training, or of serving, is meant to go on. Only skipping it is not.
                is_meant = (place.path, loop) in self._training or (not callers and loop == served)
                if loop.is_finite:
                    items[key] = values.fingerprints(loop.names, known)
                elif not is_meant or key in self._skipped:
                    open_loops[key] = loop.is_timed and not is_meant
                    counters |= {(key, n): count for n, count in values.numbers(loop.names, known)}
            callers += ((place, arguments),)
        kind = site.kind if site else ""
        line = user_code.lines_around(site.file, site.line).get(site.line, "") if site else ""
        return Look(
            cpu=machine.thread_cpu(_native_id(thread)) or 0,
            stack=tuple((id(code), line) for code, line, _ in stack),
            calls=callers,
            open_loops=open_loops,
            items=items,
            counters=counters,
            in_library=not (stack and user_code.is_users(stack[0][2])),
            ends_soon=values.is_short_sleep(line, known),
            is_learning=kind in ("learner", "environment"),
            # A rank's next read of its GPU spins until every rank has joined the collective.
            spins_to_wait=kind == "communication" or (self._is_rank and self._gpu_use()),
        )

    def _served_loop(self, thread: threading.Thread, stack: Sequence[Trace]) -> Loop | None:
        """Return the outer loop in which a background thread or a worker does its tasks."""
        if self._training and thread.ident == self._lead:
            return None
        if standing.is_started_directly(self._reader.calls(stack)):
            for place in places_of(stack)[:1]:
                return next(iter(loops_around(place)), None)
        return None

    def _describe(
        self, thread: threading.Thread, name: str
    ) -> tuple[ThreadState, set[Hashable], set[Hashable]]:
        """Give its state, what it waits on, and all that another thread could wait on it by."""
        stack, progress = self._stack(thread), self._progress[thread.ident or 0]
        calls, variables = (
            self._reader.calls(stack),
            _variables(thread) if self._has_seen_all else {},
        )
        writes_output = machine.written_descriptor(_native_id(thread)) in (1, 2)
        state = standing.state_of(name, calls, writes_output=writes_output)
        libraries = list(takewhile(lambda call: not call.is_users, calls))
        frames = [variables.get(id(trace[0]), {}) for trace in stack]
        if libraries:
            waited_on = [frame.get("self") for frame in frames[: len(libraries)]]
        else:
            waited_on = values.named_in(state.source, frames[0] if frames else {})
        awaited = values.synchronisers(waited_on)
        # The frames of `threading` that start a thread can see its table of all threads.
        own = [
            (code, frame)
            for (code, _, namespace), frame in zip(stack, frames)
            if namespace is not vars(threading)
        ]
        reachable = (
            frame[name]
            for code, frame in own
            for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars, *code.co_names)
            if name in frame
        )
        known = values.synchronisers(reachable, {n for code, _ in own for n in code.co_names})
        state = dataclasses.replace(
            state,
            still_s=progress.still_s,
            has_moved=progress.has_moved,
            motion=state.motion if state.motion == "debugged" else progress.motion,
            awaits=state.awaits or ("thread" if awaited and not libraries else ""),
            is_serving=self._served_loop(thread, stack) is not None,
        )
        pools = standing.pools_in(calls)
        return state, {*awaited, *standing.pools_in(libraries)}, {*known, id(thread), *pools}


def _native_id(thread: threading.Thread) -> int | None:
    """Before Python 3.12, a forked process's main thread keeps the id that it had in the parent."""
    return os.getpid() if thread is threading.main_thread() else thread.native_id


def _variables(
    thread: threading.Thread, *, only_users: bool = False
) -> dict[int, Mapping[str, Any]]:
    """Return what each running function can see, by the id of its code."""
    return {
        id(frame.f_code): ChainMap(
            {} if frame.f_code.co_name == "<module>" else locals_of(frame), frame.f_globals
        )
        for frame in reversed(programs_frames(thread.ident or 0))
        if not only_users or user_code.is_users(frame.f_globals)
    }
