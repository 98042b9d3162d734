"""The folder through which a process that trains and its workers talk.

Its name follows from the pid, so a worker finds it among its ancestors however and whenever it was
started, and no variable has to be set. The owner posts a notice, and workers leave their reports.
"""

from __future__ import annotations

import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...runtime.boundary import Ignoring
from ...runtime.descriptors import Descriptor, read_start, reading, write_all
from ...system import machine

with Ignoring(ImportError):  # Windows has no such module, and is not guarded.
    import fcntl

_PREFIX = "sacred-guard-mailbox-"
_NOTICE, _REPORT, _QUESTION = "notice", "report-", "question"
_MAX_NOTICE_BYTES = 1 << 16
_STALE_SECONDS = 60
#: An owner that takes no reports, as while it is stopped, is left this many by each worker.
_MAX_WAITING = 32
#: So many workers may search their objects at one time.
_TURNS = 4


def _root() -> Path:
    return Path("/dev/shm" if os.access("/dev/shm", os.W_OK) else os.getenv("TMPDIR") or "/tmp")


class Mailbox:
    def __init__(self, pid: int) -> None:
        self._pid, self._start = pid, machine.process_start(pid)
        self._folder = _root() / f"{_PREFIX}{pid}-{self._start}"
        self._question = str(self._folder / _QUESTION)
        #: The notice that the owner last put in the folder.
        self.posted = b""
        self._left = 0

    @property
    def is_open(self) -> bool:
        """Whether the folder exists. One of this name that another user made is not trusted."""
        with Ignoring(OSError):
            status = os.lstat(self._folder)
            return stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid()
        return False

    def post(self, notice: bytes) -> None:
        """Put up the owner's notice. With no folder to write in, it sees workers from outside."""
        with Ignoring(OSError):
            if not self.is_open:
                _remove_stale()
                self._folder.mkdir(mode=0o700)
                self.posted = b""
            if notice != self.posted:
                self._put(_NOTICE, notice)
                self.posted = notice

    def collect(self) -> list[bytes]:
        reports = []
        with Ignoring(OSError):
            for name in os.listdir(self._folder) if self.posted else ():
                if name.startswith(_REPORT):
                    with reading(self._folder / name) as file:
                        reports.append(file.read())
                    os.unlink(self._folder / name)
        return reports

    def remove(self) -> None:
        if self.is_open:
            shutil.rmtree(self._folder, ignore_errors=True)

    def notice(self) -> bytes:
        """Read the owner's notice. It is empty once the owner has stopped recording, or ended."""
        with Ignoring(OSError):
            if self.is_open and machine.process_start(self._pid) == self._start:
                return read_start(self._folder / _NOTICE, _MAX_NOTICE_BYTES)
        return b""

    def leave(self, report: bytes) -> None:
        """Leave a worker's report for the owner to collect."""
        self._left += 1
        with Ignoring(OSError):
            self._put(f"{_REPORT}{os.getpid()}-{self._left % _MAX_WAITING}", report)

    def ask(self) -> None:
        """Ask every worker where it stands. The question is a folder, which takes the answers."""
        with Ignoring(OSError):
            if self.is_open:
                os.mkdir(self._question)

    def stop_asking(self) -> None:
        shutil.rmtree(self._question, ignore_errors=True)

    @property
    def is_asking(self) -> bool:
        return os.access(self._question, os.F_OK)

    def answer(self, content: bytes) -> None:
        with Ignoring(OSError):
            draft = Path(self._question, f"draft-{os.getpid()}")
            draft.write_bytes(content)
            draft.replace(draft.with_name(str(os.getpid())))

    def answer_of(self, pid: int) -> bytes:
        with Ignoring(OSError):
            return Path(self._question, str(pid)).read_bytes()
        return b""

    @contextmanager
    def turn(self) -> Iterator[bool]:
        """Try to take one of the turns for the block. A worker that is killed gives its own up."""
        for number in range(_TURNS):
            if lock := self._locked(f"turn-{number}"):
                with lock:
                    yield True
                    fcntl.flock(lock, fcntl.LOCK_UN)  # A child forked meanwhile has a copy of it.
                return
        yield False

    def _locked(self, name: str) -> Descriptor | None:
        with Ignoring(OSError):
            lock = Descriptor(self._folder / name, os.O_RDWR | os.O_CREAT, brief=True)
            with Ignoring(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return lock
            lock.close()
        return None

    def _put(self, name: str, content: bytes) -> None:
        draft = self._folder / f"draft-{os.getpid()}"
        with Descriptor(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, brief=True) as file:
            write_all(file.number, content, 0)
        draft.replace(self._folder / name)


def of_ancestors() -> list[Mailbox]:
    """The mailboxes of this process's ancestors, nearest first, whether open or not."""
    return list(map(Mailbox, machine.ancestors()))


def _remove_stale() -> None:
    """Remove the folders that killed processes have left behind."""
    for folder in _root().glob(f"{_PREFIX}*"):
        pid, _, start = folder.name.removeprefix(_PREFIX).partition("-")
        with Ignoring(OSError, ValueError):
            is_old = time.time() - folder.lstat().st_mtime > _STALE_SECONDS
            if is_old and machine.process_start(int(pid)) != start:
                shutil.rmtree(folder)
