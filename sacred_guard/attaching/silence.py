"""Says where a watched job stands, in case its logs show that its updates have stopped.

No variable can be read from outside. So a thread counts as still only if it stays on one stack
and the system hardly ever wakes it, or if it stays in one `while` loop.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence

import psutil

from ..model import Window
from ..model.recorded.silence import HelperDeath, Silence, ThreadState
from ..spying import spy
from ..spying.calls import Program
from ..stacks.loops import loops_around
from ..system import machine, processes
from ..system.tree import ProcessTree
from .threads import main_thread
from .trainer import runs_python

#: py-spy does not pause the job, so a few of its stacks are torn.
_SAME_SHARE = 0.98
#: A thread that is blocked is still woken by a signal now and then, and a library's wait polls.
_STRAY_WAKINGS, _MAX_POLLS_A_SECOND = 2, 20
_BUSY_SHARE = 0.02
_MAX_STACKS_OF_A_SPIN = 10
_MAX_WORKERS = 64


class SilenceMeter:
    """Measures how much each thread of the job runs and wakes. Make it as the watch begins."""

    def __init__(self, tree: ProcessTree, trainer: psutil.Process) -> None:
        self._tree, self._pid = tree, trainer.pid
        self._before = self._counts()

    def read(
        self,
        program: Program,
        trainer: spy.SpiedThread,
        threads: Sequence[spy.SpiedThread],
        window: Window,
    ) -> Silence | None:
        """Describe the watch as a silence. Its history will say whether it was one."""
        self._after, self._seconds = self._counts(), window.seconds
        if self._pid not in self._after or not window.seconds or _is_stopped(self._pid):
            return None
        state = self._state(program, trainer, self._pid)
        others = [self._state(program, each, self._pid) for each in threads if each is not trainer]
        if state.awaits and not state.has_moved:
            partners = tuple(each.name for each in others if not (each.is_idle or each.is_serving))
            state = dataclasses.replace(state, partners=partners)
        places = program.places_of(trainer.stacks[-1])
        is_frameworks = state.site is not None and state.site.kind not in ("code", "waiting")
        return Silence(
            at=window.end,
            seconds=window.seconds,
            trainer=state,
            in_loop=is_frameworks or any(map(loops_around, places)),
            others=(*others, *(() if state.has_moved else self._workers(program))),
            deaths=tuple(self._deaths()),
        )

    def _counts(self) -> dict[int, tuple[float, int]]:
        """Read each thread's CPU time and how often it has been woken, by its system id."""
        counts = {}
        for process in self._tree.processes():
            with contextlib.suppress(psutil.Error):
                for thread in process.threads():
                    if (wakings := machine.wakings(process.pid, thread.id)) is not None:
                        counts[thread.id] = thread.user_time + thread.system_time, wakings
        return counts

    def _state(self, program: Program, thread: spy.SpiedThread, pid: int) -> ThreadState:
        key = thread.id if thread.id in self._after else pid
        (cpu, wakings), (cpu_before, wakings_before) = (
            self._after[key],
            self._before.get(key, (0, 0)),
        )
        cpu, wakings = cpu - cpu_before, wakings - wakings_before
        stack, count = Counter(thread.stacks).most_common(1)[0]
        writes_output = machine.written_descriptor(key, pid) in (1, 2)
        state = program.state_of(thread.name or str(thread.id), stack, writes_output=writes_output)
        places = program.places_of(stack)
        endless = [
            loop for place in places[-1:] for loop in loops_around(place) if not loop.is_finite
        ]
        state = dataclasses.replace(state, is_serving=len(places) == 1 and bool(endless))
        may_wake = _MAX_POLLS_A_SECOND * self._seconds if state.awaits else _STRAY_WAKINGS
        is_quiet = wakings <= may_wake and cpu <= _BUSY_SHARE * self._seconds
        if count >= _SAME_SHARE * len(thread.stacks) and (is_quiet or state.awaits == "rank"):
            return dataclasses.replace(state, still_s=self._seconds / (1 + wakings))
        if _spins(program, thread.stacks):
            return dataclasses.replace(state, motion="looping")
        return dataclasses.replace(state, has_moved=True)

    def _workers(self, program: Program) -> Iterator[ThreadState]:
        """Describe the job's other processes. Those that have only waited get one look."""
        parents = {each.pid for each in psutil.Process(self._pid).parents()}
        others = [each for each in self._tree.processes() if each.pid not in {self._pid, *parents}]
        for process in others[:_MAX_WORKERS]:
            if process.pid not in self._after:
                continue
            used = self._after[process.pid][0] - self._before.get(process.pid, (0, 0))[0]
            state = ThreadState("", 0, used > _BUSY_SHARE * self._seconds, is_idle=True)
            name = f"worker {process.pid}"
            with contextlib.suppress(spy.SpyError, psutil.Error):
                if runs_python(process):
                    main = main_thread(spy.snapshot(process.pid), process.pid)
                    state = self._state(program, main, process.pid)
                    # One stack does not show that it stays in a loop.
                    has_moved = state.has_moved or state.motion == "looping"
                    is_idle = state.is_idle or state.awaits == "rank"
                    state = dataclasses.replace(
                        state, name="", has_moved=has_moved, is_idle=is_idle
                    )
                    name = f"rank {rank}" if (rank := _other_rank(process, self._pid)) else name
            yield dataclasses.replace(state, worker=name)

    def _deaths(self) -> Iterator[HelperDeath]:
        with contextlib.suppress(psutil.Error):
            for child in psutil.Process(self._pid).children():
                if exit_code := processes.exit_of(child.pid)[1]:
                    yield HelperDeath(f"pid {child.pid}", True, 0, exit_code)


def joined(silence: Silence, shift: float, past: Sequence[Window]) -> Silence:
    """Put the silence on the clock of the job's logged updates, and give it their pace."""
    at = silence.at + shift
    return dataclasses.replace(
        silence,
        at=at,
        seconds=at - past[-1].end,
        usual_s=past[-1].seconds / past[-1].updates,
        longest_s=max(each.longest or each.seconds / each.updates for each in past),
    )


def _spins(program: Program, stacks: Sequence[spy.Stack]) -> bool:
    """Whether a thread is seen on few stacks, all in an inner loop that may never end."""
    counts = Counter(stacks).most_common(_MAX_STACKS_OF_A_SPIN)
    inside: Counter[object] = Counter()
    for stack, count in counts:
        places = program.places_of(stack)
        around = [(place.path, loop) for place in places for loop in loops_around(place)]
        for path, loop in around[1:][-1:]:  # The outermost may make the updates.
            inside[path, loop] += count * (not (loop.is_finite or loop.is_timed))
    return max(inside.values(), default=0) >= _SAME_SHARE * len(stacks)


def _is_stopped(pid: int) -> bool:
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
    return True


def _other_rank(process: psutil.Process, trainer: int) -> str:
    rank = process.environ().get("RANK", "")
    return rank if rank != psutil.Process(trainer).environ().get("RANK") else ""
