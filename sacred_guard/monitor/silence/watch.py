"""Notices that updates have stopped, and records where the job stands until they go on."""

from __future__ import annotations

import math
import re
import threading

from ... import journal
from ...model import Window
from ...model.recorded.silence import Silence
from ...runtime import threads
from ...stacks.frames import own_stack, stack_of
from ...stacks.loops import Place, is_in_loop
from .. import schedule
from ..recording import Recording
from . import deaths
from .threads import ThreadsWatch, places_of
from .workers import WorkersWatch

#: Looks begin after a silence of this many seconds, and this many times the longest update.
_FIRST_LOOK_SECONDS, _FIRST_LOOK_FACTOR = 4.0, 1.5
#: A look that comes late, as after SIGSTOP, counts for no more than its interval and this much.
_MAX_LATE_SECONDS = 2.0
#: Once the training thread has been still for this long, each record is worth the reporter's look.
_WORTH_JUDGING_SECONDS = 18.0
_MAX_OTHERS = 200
_WAITS_FOR_ANY_CHILD = re.compile(r"\bos\.wait")


class SilenceWatch:
    """Records each silence. While updates come, it only notes at each window where the loop is."""

    def __init__(self, recording: Recording) -> None:
        self._recording, self._cutter, self._clock = recording, recording.cutter, recording.clock
        #: How many records have shown a training thread that is still.
        self.still_records = 0
        #: The same is true of the present silence, and a child could be started unnoticed.
        self.needs_reporter = False
        self.longest_s = 0.0
        self._created = self._since = self._clock.now()
        #: The user's frames at a recent update, and the thread that made it.
        self.loop: tuple[Place, ...] = ()
        self._updater: int | None = None
        self._threads: ThreadsWatch | None = None
        self._workers: WorkersWatch | None = None
        self._looked = self._next_look = self._next_record = 0.0
        self._was_still = self._was_in_loop = self._has_recorded = False
        self._cutter.loop_readers.append(self._note_update)
        self._cutter.observers.append(self._note_first_update)
        recording.listeners.append(self._note_window)

    @property
    def is_silent(self) -> bool:
        return self._looked > self._since

    def look_if_due(self, now: float) -> bool:
        """Look at the threads if updates are overdue. Returns whether the reporter has news."""
        records, since = self.still_records, max(self._clock.last_tick, self._created)
        if since != self._since:
            self._since = since
            if self._threads:
                self._end()
        if now - since > _FIRST_LOOK_SECONDS and now >= self._next_look:
            longest = max(self.longest_s, self._clock.tally.longest)
            if now - since > _FIRST_LOOK_FACTOR * longest:
                self._look(now, longest)
        return self.still_records != records

    def _note_update(self) -> None:
        """Keep only the places, since a held stack would keep the program's globals alive."""
        if not threads.is_guards_thread():
            self.loop, self._updater = places_of(own_stack()), threading.get_ident()

    def _note_first_update(self) -> None:
        if not self._updater:
            self._note_update()

    def _note_window(self, window: Window, *_: object) -> None:
        self.longest_s = max(self.longest_s, window.longest)

    def _look(self, now: float, longest: float) -> None:
        recording, silent = self._recording, now - self._since
        trainer = self._updater or self._cutter.trainer.ident
        interval = schedule.silent_look_seconds(silent)
        seconds = min(now - self._looked, interval + _MAX_LATE_SECONDS)
        self._looked, self._next_look = now, now + interval
        in_loop = is_in_loop(self.loop, places_of(stack_of(trainer)))
        is_rank = recording.has_journal and recording.journal.process.rank is not None
        has_left_loop = self._clock.last_tick > -math.inf and not in_loop
        if has_left_loop and self._was_still and self._was_in_loop:
            return  # Ctrl-C or a timeout has ended the standstill, and its record is to stay.
        if has_left_loop and not (is_rank or self._was_in_loop):
            return  # Training is over, and nothing can be waiting for it.
        self._threads = self._threads or ThreadsWatch(trainer, self.loop, is_rank=is_rank)
        self._threads.look(seconds, everyone=self._threads.lead_is_still and not has_left_loop)
        is_still = self._threads.lead_is_still
        if is_still and not has_left_loop and recording.hears_workers:
            self._workers = self._workers or WorkersWatch()
            self._workers.look(seconds)
        elif self._workers:
            self._workers.close()
            self._workers = None
        if now >= self._next_record or (self._was_still and not is_still):
            self._next_record = now + schedule.silent_record_seconds(silent, is_still)
            self._record(self._threads, now, in_loop, longest)

    def _record(self, watch: ThreadsWatch, now: float, in_loop: bool, longest: float) -> None:
        recording, states = self._recording, watch.states()
        is_launcher = self._workers and not self._cutter.updates and self._workers.any_trains
        if not states or is_launcher or not (recording.has_journal or self._updater):
            return
        trainer, *others = states
        others += self._workers.states() if self._workers else ()
        silence = Silence(
            at=now - min(self._cutter.origin, self._since),
            seconds=now - self._since,
            trainer=trainer,
            in_loop=in_loop,
            usual_s=self._clock.usual_seconds or longest,
            longest_s=longest,
            others=tuple(sorted(others, key=lambda each: each.is_idle)[:_MAX_OTHERS]),
            deaths=deaths.before(self._since),
        )
        self._has_recorded, self._was_still = True, trainer.still_s >= _WORTH_JUDGING_SECONDS
        self._was_in_loop = in_loop
        self.still_records += self._was_still
        self.needs_reporter = self._was_still and not any(
            _WAITS_FOR_ANY_CHILD.search(each.source) for each in states
        )
        if self._was_still and in_loop and not recording.journal.folders:
            recording.fall_back()
        recording.journal.add_line(journal.line_of("facts", silence=silence))
        recording.journal.flush()

    def _end(self) -> None:
        if self._has_recorded:
            self._recording.journal.add_line(journal.line_of("facts", silence=None))
        if self._workers:
            self._workers.close()
        self._threads = self._workers = None
        self._next_look = self._next_record = 0.0
        self._was_still = self._was_in_loop = self._has_recorded = self.needs_reporter = False
