"""Samples a thread's stack, and makes up for the moments at which the GIL lets it look.

A sampling thread gets the GIL when its holder lets go, or after the switch interval of 5 ms. So a
shorter stretch of Python is never seen, and the native call that ends it would take the blame.
Such a sample is blind. It is known by the sampler having had to wait, but not for a whole interval.
A thread that used no CPU meanwhile is seen where it is, since it was another that held the GIL.
"""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable
from functools import partial
from time import perf_counter

from ...model import Site
from ...runtime import lifetime
from ...stacks import device_waits
from ...stacks.frames import Trace, stack_of
from ...stacks.reader import StackReader
from ...stacks.sites import as_device_wait
from ...system import machine

_QUICK_SWITCH_SECONDS = 0.0002
_SHORTEST_BLIND_WAIT = 0.0003
_SECOND_LOOK_SECONDS = 0.00005
_RECENT_SAMPLES = 24
_BLIND_SAMPLES_THAT_MATTER = 3

Nap = Callable[[float], object]


#: The program's own switch interval, for as long as a sampler has shortened it.
_interval_to_restore: list[float] = []


def _restore_interval() -> None:
    if _interval_to_restore:
        interval = _interval_to_restore.pop()
        if sys.getswitchinterval() <= _QUICK_SWITCH_SECONDS:
            sys.setswitchinterval(interval + 1e-7)  # It is cut down to whole microseconds.


lifetime.after_fork(_restore_interval)


def _has_run(native_id: int | None, cpu_before: float | None) -> bool:
    """Whether a thread may have run since its CPU time was read."""
    return cpu_before is None or machine.thread_cpu(native_id) != cpu_before


class StackSampler:
    """Takes stack samples, and avoids those that are blind.

    Once blind samples matter, it hurries: the switch interval is made short for the moment of each
    sample. Until then a blind sample stays on the call's line, marked as approximate.
    """

    def __init__(
        self, reader: StackReader, nap: Nap, is_beating: Callable[[], bool] = bool
    ) -> None:
        """It never hurries while `is_beating`, as a short interval would hide a beat's cost."""
        self._reader, self._nap, self._is_beating = reader, nap, is_beating
        self._gpu_use = device_waits.GpuUse()
        self._hurries = False
        self._blind: deque[bool] = deque(maxlen=_RECENT_SAMPLES)

    def sample(
        self, delay: float, thread: int, *, native_id: int | None = None
    ) -> tuple[Site | None, float]:
        """Sleep, and look. Also gives the time for which a native call then held on to the GIL."""
        interval = sys.getswitchinterval()
        if self._hurries:
            stack, waited = self._look_in_a_hurry(delay, thread, interval)
            site = self._reader.site(stack)
            # Once no recent sample has had to wait for the GIL, none of them could have been blind.
            self._blind.append(waited > 0)
            self._hurries = any(self._blind)
        else:
            cpu_before = machine.thread_cpu(native_id)
            stack, waited = self._look(delay, thread)
            is_blind = _SHORTEST_BLIND_WAIT < waited < interval and _has_run(native_id, cpu_before)
            site = self._marked_if_blind(stack, is_blind)
        if site and self._is_waiting_for_device(site, stack, thread, native_id):
            site = as_device_wait(site)
        return site, waited if waited > 1.2 * interval else 0

    def _is_waiting_for_device(
        self, site: Site, stack: list[Trace], thread: int, native_id: int | None
    ) -> bool:
        """Whether the thread is in one long native call, which a second look tells."""
        if not device_waits.is_in_logging(site):
            return False
        innermost = self._reader.call(stack[0])
        is_running = partial(machine.is_on_a_core, native_id)
        if not device_waits.can_be_a_wait(site, innermost, self._gpu_use, is_running):
            return False
        again, waited = self._look(_SECOND_LOOK_SECONDS, thread)
        is_unmoved = [trace[:2] for trace in again] == [trace[:2] for trace in stack]
        return is_unmoved and waited < _SHORTEST_BLIND_WAIT

    def _look(self, delay: float, thread: int) -> tuple[list[Trace], float]:
        """Sleep, and give the stack and the seconds for which the GIL was then waited for.

        A wait for a core is told from that by making no voluntary context switch.
        """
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
        programs = sys.getswitchinterval()
        if programs > _QUICK_SWITCH_SECONDS and not self._is_beating():
            _interval_to_restore[:] = [programs]
            sys.setswitchinterval(_QUICK_SWITCH_SECONDS)
        try:
            return self._look(-late, thread)
        finally:
            _restore_interval()

    def _marked_if_blind(self, stack: list[Trace], is_blind: bool) -> Site | None:
        site = self._reader.users_site(stack) if is_blind else self._reader.site(stack)
        if is_blind or not (site and site.waits):  # A worker may be idle for most of its time.
            self._blind.append(is_blind)
            self._hurries |= sum(self._blind) >= _BLIND_SAMPLES_THAT_MATTER
        if site and is_blind:
            return site._replace(kind="code", waits=False, for_log=False, approximate=True)
        return site
