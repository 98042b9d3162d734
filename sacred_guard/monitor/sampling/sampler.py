"""Samples a thread's stack, and makes up for the moments at which the GIL lets it look.

A sampling thread gets the GIL when its holder lets go, or after the switch interval of 5 ms. So a
shorter stretch of Python is never seen, and the native call that ends it would take the blame.
Such a sample is blind. It is known by the sampler having had to wait, but not for a whole interval.
"""

from __future__ import annotations

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from itertools import dropwhile, takewhile
from time import perf_counter
from types import CodeType, FrameType

from ...model import Site
from ...runtime.libraries import is_logger
from ...stacks import device_waits, user_code
from ...stacks.frames import Trace, frames_from, stack_of
from ...stacks.log_lines import log_lines
from ...stacks.sites import Call, as_device_wait, is_learning, site_of
from ...system import machine

_QUICK_SWITCH_SECONDS = 0.0002
_SHORTEST_BLIND_WAIT = 0.0003
_SECOND_LOOK_SECONDS = 0.00005
_RECENT_SAMPLES = 24
_BLIND_SAMPLES_THAT_MATTER = 3
_MAX_CODES, _MAX_STACKS = 20_000, 500

Nap = Callable[[float], object]


class StackReader:
    """Turns stacks into sites. The caches go cold between samples, so it remembers each stack."""

    def __init__(self) -> None:
        #: By the id of a code, which is held so that its id is not reused.
        self._calls: dict[int, tuple[Call, set[int], CodeType]] = {}
        self._sites: dict[tuple[tuple[int, ...], ...], Site | None] = {}
        self._loop: set[int] = set()

    def note_loop(self, frame: FrameType | None) -> None:
        """Given the frame that counts an update, remember those that called the logger."""
        frames = dropwhile(_is_loggers, frames_from(frame))
        loop = {id(each.f_code) for each in frames}
        if loop != self._loop:
            self._loop, self._sites = loop, {}

    def site(self, stack: Sequence[Trace]) -> Site | None:
        if not stack:
            return None
        codes, lines, _ = zip(*stack)
        key, sites = (tuple(map(id, codes)), lines), self._sites
        if key not in sites:
            if len(sites) > _MAX_STACKS or len(self._calls) > _MAX_CODES:
                sites = self._sites = {}
                self._calls = {}
            if any(map(is_learning, self.calls(stack))):
                self._excuse_log_lines(stack)
            sites[key] = site_of(self.calls(stack))
        return sites[key]

    def users_site(self, stack: Sequence[Trace]) -> Site | None:
        """The site that the stack would have if the user's innermost line had called no library."""
        depths = [depth for depth, call in enumerate(self.calls(stack)) if call.is_users]
        return self.site(stack[depths[0] :] if depths else stack)

    def calls(self, stack: Sequence[Trace]) -> list[Call]:
        """A forked worker still has its parent's frames below its own, and those are left out."""
        return list(takewhile(_is_not_bootstrap, map(self.call, stack)))

    def describe(self, thread: threading.Thread) -> str:
        site = self.users_site(stack_of(thread.ident or 0))
        return f"{site.function} ({site.file})" if site else thread.name

    def _excuse_log_lines(self, stack: Sequence[Trace]) -> None:
        """In `add_scalar("loss", train_step(batch))`, the work is not done for the log's sake."""
        for code, line, _ in stack:
            if id(code) in self._calls and line in (logging := self._calls[id(code)][1]):
                logging.discard(line)
                self._sites = {}

    def call(self, trace: Trace) -> Call:
        code, line, namespace = trace
        if id(code) not in self._calls:
            module, is_users = str(namespace.get("__name__")), user_code.is_users(namespace)
            if is_users:
                file = user_code.short_name(code.co_filename)
            else:
                file = f"{module.partition('.')[0]}/{os.path.basename(code.co_filename)}"
            call = Call(module, file, getattr(code, "co_qualname", code.co_name), 0, is_users)
            self._calls[id(code)] = call, log_lines(code) if is_users else set(), code
        call, logging, _ = self._calls[id(code)]
        return Call(*call[:3], line or 0, call.is_users, id(code) in self._loop, line in logging)


def _is_loggers(frame: FrameType) -> bool:
    return is_logger(frame.f_globals.get("__name__"))


def _is_not_bootstrap(call: Call) -> bool:
    return call.module != "multiprocessing.process" or call.function != "_bootstrap"


class StackSampler:
    """Once blind samples matter, the switch interval is made short for the moment of each sample.

    Where that is not allowed, a blind sample goes to the Python code that is known to lead to the
    same native call. If none is known, it stays on the call's line and is marked as approximate.
    """

    def __init__(self, reader: StackReader, nap: Nap) -> None:
        self._reader, self._nap = reader, nap
        self._gpu_use = device_waits.GpuUse()
        self._hurries = False
        self._interval_to_restore: float | None = None
        self._blind: deque[bool] = deque(maxlen=_RECENT_SAMPLES)
        self._functions_seen: deque[tuple[str, str] | None] = deque(maxlen=_RECENT_SAMPLES)
        self._leads_to: dict[tuple[str, int], Site] = {}

    def sample(
        self, delay: float, thread: int, *, may_hurry: bool, native_id: int | None = None
    ) -> tuple[Site | None, float]:
        """Sleep, and look. Also gives the time for which a native call then held on to the GIL."""
        interval = sys.getswitchinterval()
        if self._hurries and may_hurry:
            stack, waited = self._look_in_a_hurry(delay, thread, interval)
            site = self._reader.site(stack)
            # Once no recent sample has had to wait for the GIL, none of them could have been blind.
            self._blind.append(waited > 0)
            self._hurries = any(self._blind)
        else:
            stack, waited = self._look(delay, thread)
            site = self._corrected(stack, waited, thread, interval)
        if site and self._is_waiting_for_device(site, stack, thread, native_id):
            site = as_device_wait(site)
        return site, waited if waited > 1.2 * interval else 0

    def restore_interval(self) -> None:
        interval, self._interval_to_restore = self._interval_to_restore, None
        if interval and sys.getswitchinterval() <= _QUICK_SWITCH_SECONDS:
            sys.setswitchinterval(interval + 1e-7)  # It is cut down to whole microseconds.

    def _is_waiting_for_device(
        self, site: Site, stack: list[Trace], thread: int, native_id: int | None
    ) -> bool:
        """A second look tells one long native call from a logger's many short ones."""
        innermost = self._reader.call(stack[0])
        is_running = partial(machine.is_on_a_core, native_id)
        if not device_waits.can_be_a_wait(site, innermost, self._gpu_use, is_running):
            return False
        again, waited = self._look(_SECOND_LOOK_SECONDS, thread)
        is_unmoved = [trace[:2] for trace in again] == [trace[:2] for trace in stack]
        return is_unmoved and waited < _SHORTEST_BLIND_WAIT

    def _look(self, delay: float, thread: int) -> tuple[list[Trace], float]:
        """The stack, and the wait for the GIL. A wait for a core makes no voluntary switch."""
        moment, switches = perf_counter() + delay, machine.voluntary_switches()
        self._nap(delay)
        late, stack = perf_counter() - moment, stack_of(thread)
        only_slept = switches is not None and machine.voluntary_switches() == switches + 1
        return stack, 0 if only_slept else late

    def _look_in_a_hurry(
        self, delay: float, thread: int, interval: float
    ) -> tuple[list[Trace], float]:
        moment = perf_counter() + delay
        self._nap(max(0, delay - 1.2 * interval))
        late = perf_counter() - moment
        if late > 0:
            return stack_of(thread), late
        self._interval_to_restore = sys.getswitchinterval()
        sys.setswitchinterval(_QUICK_SWITCH_SECONDS)
        try:
            return self._look(-late, thread)
        finally:
            self.restore_interval()

    def _corrected(
        self, stack: list[Trace], waited: float, thread: int, interval: float
    ) -> Site | None:
        is_blind = _SHORTEST_BLIND_WAIT < waited < interval
        site = self._reader.users_site(stack) if is_blind else self._reader.site(stack)
        if is_blind or not (site and site.waits):  # A worker may be idle for most of its time.
            self._blind.append(is_blind)
            self._hurries |= sum(self._blind) >= _BLIND_SAMPLES_THAT_MATTER
        self._functions_seen.append(site[1:3] if site and waited >= interval else None)
        if site and is_blind:
            before = self._leads_to.get((site.file, site.line))
            # A single sight may be an accident, such as a collection in a short function.
            if before and self._functions_seen.count(before[1:3]) > 1:
                return before
            return site._replace(kind="code", waits=False, for_log=False, approximate=True)
        if site and waited >= interval and any(self._blind):
            self._see_where_it_leads(site, thread, interval)
        return site

    def _see_where_it_leads(self, site: Site, thread: int, interval: float) -> None:
        stack, waited = self._look(_QUICK_SWITCH_SECONDS, thread)
        if waited < interval and (end := self._reader.users_site(stack)):
            self._leads_to[end.file, end.line] = site
