"""One run in progress: what its integrations feed, and where its journal goes."""

from __future__ import annotations

import _thread
import dataclasses
import threading
import weakref
from collections import deque
from collections.abc import Callable, Hashable
from pathlib import Path
from time import perf_counter
from types import FrameType
from typing import Any, NamedTuple

from .. import journal
from ..journal.writer import JournalWriter
from ..model import MemorySnapshot, Window
from ..model.recorded.endings import RunState
from ..runtime import folders, threads
from ..runtime.boundary import Ignoring, is_guards_own, report_problem, warn
from ..runtime.settings import OWN_FOLDER, Settings
from ..stacks import user_code
from . import identity
from .ending import exits
from .updates.cutter import WindowCutter
from .updates.trials import Trials

_MAX_CALL_LINES = 4096
_SHORTEST_EXIT_WAIT = 2.0
_MAX_OPENING_SECONDS = 5.0


class NewTrial(NamedTuple):
    """Tells the monitor thread that a trial began at `since`, and what the one before used."""

    since: float
    writer_before: JournalWriter
    origin_before: float


class Recording:
    def __init__(
        self,
        settings: Settings,
        *,
        stands_apart: bool = False,
        is_block: bool = False,
        now: Callable[[], float] = perf_counter,
    ) -> None:
        """`stands_apart` is for a run that overlaps others, and so is no trial among them."""
        self.settings, self.own_run, self.is_block = settings, is_block, is_block
        self.stands_apart = stands_apart or is_block
        #: Whether the process's workers report to this one.
        self.hears_workers = not stands_apart
        self.cutter = WindowCutter(now)
        self.clock = self.cutter.clock
        self.trials = Trials(self.cutter, self._begin_trial)
        #: Threads whose work is measured where it is done.
        self.measured_threads: set[Hashable] = set()
        #: Called on the monitor thread, at each round, and with each window and its folders.
        self.pollers: list[Callable[[], None]] = []
        self.listeners: list[Callable[[Window, MemorySnapshot | None, list[Path]], None]] = []
        self.steps_left: float | None = None
        self.is_over = False
        #: How the run ended. Whoever knows that better than the process does sets it in time.
        self.state: RunState | None = None
        # These pass from the training thread to the monitor thread.
        self.call_lines: dict[str, tuple[str, str, int]] = {}
        self.loggers: deque[weakref.ref[Any]] = deque()
        self.new_trials: deque[NewTrial] = deque()
        self._writers: list[JournalWriter] = []
        self._opening = threading.RLock()
        self._home: Path | None = None
        self._woken, self._ended = _thread.allocate_lock(), _thread.allocate_lock()
        self._woken.acquire()
        self.cutter.observers.append(self.trials.observe)

    def start(self, measure: Callable[[Recording], None]) -> None:
        """Start the monitor thread, which calls `measure`."""

        def run() -> None:
            try:
                measure(self)
            finally:
                self._ended.release()

        exits.note_main_frame()
        self._ended.acquire()
        threads.start("monitor", run)

    def nap(self, seconds: float) -> None:
        """Sleep on the monitor thread, until `finish` at the latest."""
        if not self.is_over:
            self._woken.acquire(timeout=seconds)

    def finish(self) -> None:
        """End the recording, and wait for the monitor thread to write the last records."""
        if not self.is_over:
            try:
                self.cutter.pause()
                self.cutter.close()
                self.state = self.state or exits.present_state()
            finally:
                self.is_over = True
                self._woken.release()
            self._ended.acquire(timeout=max(self.settings.exit_wait_seconds, _SHORTEST_EXIT_WAIT))

    def abandon(self) -> None:
        """End the recording and write nothing, as a forked child does with its parent's."""
        self.is_over = True
        self.cutter.close()

    def become_own_run(self, settings: Settings) -> None:
        """Become a Sacred run's, which has a journal whether or not it makes updates."""
        self.own_run, self.settings = True, settings
        self._open_journal()

    def include(self, logger: object) -> None:
        """Search a logger for growth, even if none of the user's names leads to it."""
        self.loggers.append(weakref.ref(logger))

    def note_call(self, label: str, frame: FrameType) -> None:
        """Remember the user's line that makes the log call of this label."""
        if len(self.call_lines) >= _MAX_CALL_LINES:
            self.call_lines.clear()
        file = user_code.short_name(frame.f_code.co_filename)
        self.call_lines[label] = frame.f_code.co_name, file, frame.f_lineno or 0

    def describe(self, **facts: Any) -> None:
        """Set fields of the run's `Timeline`, such as `name` and `config`."""
        self.journal.add_line(journal.line_of("facts", **facts))

    @property
    def _has_trials(self) -> bool:
        """Whether trials are told apart. A mirror, as in MongoDB, has room for one journal."""
        return not (self._writers and self._writers[0].has_mirror)

    @property
    def has_journal(self) -> bool:
        return bool(self._writers)

    @property
    def journal(self) -> JournalWriter:
        """The journal of the present trial."""
        return self._open_journal()

    @property
    def folder(self) -> Path | None:
        """Where the present trial's journal is. Its own folder comes before `out`."""
        folders = self.journal.folders if self.has_journal else []
        return self._home if self._home in folders else next(iter(folders), None)

    def writer_opened(self, folder: str) -> None:
        if self._has_trials:
            self.trials.writer_opened(folder)
        if "://" not in folder:
            self._open_journal(has_writer=True)
            self.place(Path(folder, OWN_FOLDER))

    def optimizer_stepped(self, optimizer: object) -> None:
        if self._has_trials:
            self.trials.optimizer_stepped(optimizer)

    def place(self, folder: Path, *, own_run: bool = False) -> None:
        """Offer a home for the journal. The first one is taken, and each Sacred run's as well.

        With `out` the journal goes to both, so that `check` gives the same answer on either.
        """
        writer, folder = self.journal, folder.absolute()
        if not self.is_block and (own_run or self._home not in writer.folders):
            self._settle(writer, folder)

    def _settle(self, writer: JournalWriter, folder: Path) -> None:
        with Ignoring(OSError):  # The monitor falls back on another folder.
            writer.add_folder(folder)
            self._home = folder
            process = dataclasses.replace(writer.process, home=str(folder.parent))
            writer.add_line(journal.encode(process))
            if process.rank is not None or process.worker:  # Where the job's journals all meet.
                writer.add_folder(Path(process.job_folder), parents=True)

    def update_rank(self) -> None:
        """Join the other ranks, if the process group was made only after the journal."""
        writer = self.journal
        if (process := identity.with_present_rank(writer.process, self.settings)) != writer.process:
            writer.process = process
            if self._home:
                self._settle(writer, self._home)
            else:
                writer.add_line(journal.encode(process))

    def fall_back(self) -> None:
        """Find another home for a run whose folder is missing, removed or closed to writing."""
        writer = self.journal
        if self.is_block or (writer.has_mirror and writer.process.rank is None):
            return
        with Ignoring(OSError):
            if writer.process.job_folder and not self.settings.out:
                writer.add_folder(Path(writer.process.job_folder), parents=True)
                return
        with Ignoring(OSError):
            name, spare = f"guard-runs-{writer.process.job}", self.settings.spill_dir
            writer.add_folder(Path(spare, name) if spare else folders.make_private_folder(name))
            warn(f"the journal has no other folder to go to, so it is in {self.folder}")

    def _open_journal(self, *, has_writer: bool = False) -> JournalWriter:
        """Make the journal if there is none. A second one would be read as another run."""
        if not self._writers:
            with threads.holding(self._opening, _MAX_OPENING_SECONDS):
                if not self._writers:
                    self._writers.append(self._new_journal(has_writer=has_writer))
        return self._writers[0]

    def _new_journal(self, *, has_writer: bool = False) -> JournalWriter:
        process = identity.identify(self.settings, own_run=self.own_run, has_writer=has_writer)
        writer = JournalWriter(process, user_code.lines_around)
        if self.settings.out:
            try:
                writer.add_folder(Path(self.settings.out), parents=True)
            except OSError as error:
                if not is_guards_own(error):
                    raise
                report_problem("out", f"cannot write the journal: {error}")
        return writer

    def _begin_trial(self, since: float, origin: float, folder: str | None) -> None:
        home = self._home  # The trials within a Sacred run all stay in that run's folder.
        if folder and "://" not in folder and not (self.own_run and home):
            home = Path(folder, OWN_FOLDER)
        trial = NewTrial(since, self.journal, self.cutter.origin)
        writer, self._home = self._new_journal(has_writer=True), None
        if home:
            self._settle(writer, home)
        self.new_trials.append(trial)
        self._writers = [writer]
        self.cutter.begin_trial(origin)
