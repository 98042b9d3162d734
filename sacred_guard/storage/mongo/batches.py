"""What waits for the server, in order: in memory at first, and in a folder if it has to wait."""

from __future__ import annotations

import contextlib
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from ...model.errors import InputError
from ...runtime import folders
from ...runtime.boundary import report_problem
from ...runtime.descriptors import Descriptor, reading
from ..files.atomic import BLOCK_BYTES, replace_file
from ..files.disk import Content
from .documents import Document, as_stored, bson, decode, encode

with contextlib.suppress(ImportError):
    import fcntl

VERSION = 1
_MANIFEST = "manifest.bson"
_BATCH_NAMES = "parcel-*.bson"
_BYTES_A_TRIP = 4 << 20


@dataclass
class Batch:
    name: str
    size: int
    #: None once it is in the folder.
    data: bytes | None = None
    contents: Sequence[Content] = ()
    is_sent: bool = False


class Batches:
    """A run's batches. One thread adds, one sends and one writes them out, all at once."""

    def __init__(self, manifest: Document, wanted_folder: Path) -> None:
        self.manifest = manifest
        #: None until a folder has been made.
        self.folder: Path | None = None
        self._wanted_folder = wanted_folder
        self._making_folder = threading.Lock()
        self._waiting: deque[Batch] = deque()
        self._unwritten: deque[Batch] = deque()
        self.count = 0

    @classmethod
    def left_in(cls, folder: Path) -> Batches:
        if not (folder / _MANIFEST).is_file():
            raise InputError(f"{folder} is not an outbox, or has been uploaded already")
        batches = cls(decode((folder / _MANIFEST).read_bytes()), folder)
        if batches.manifest.get("version") != VERSION:
            raise InputError(f"{folder} was written by a later release: upgrade sacred-guard")
        batches.folder = folder
        for path in sorted(folder.glob(_BATCH_NAMES)):
            batches._waiting.append(Batch(path.name, path.stat().st_size))
        return batches

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def in_memory(self) -> list[Batch]:
        return [batch for batch in self._unwritten.copy() if batch.data is not None]

    def add(self, data: bytes, contents: Sequence[Content]) -> None:
        self.count += 1
        batch = Batch(_name(self.count), len(data), data, contents)
        self._unwritten.append(batch)
        self._waiting.append(batch)

    def send(self, send_trip: Callable[[list[Document], Path | None], object]) -> None:
        """Pass the items on, a few megabytes at a time, and remove those that were taken."""
        left = len(self._waiting)  # What comes meanwhile must not keep this from ending.
        while left:
            trip: list[Batch] = []
            size = 0
            while len(trip) < left and size < _BYTES_A_TRIP:
                trip.append(self._waiting[len(trip)])
                size += trip[-1].size
            data = b"".join(map(self._data_of, trip))
            send_trip(bson().decode_all(data, as_stored()), self.folder)
            for batch in trip:
                batch.is_sent = True
                was_written, batch.data = batch.data is None, None
                if was_written:
                    self._delete(batch)
                self._waiting.popleft()
            left -= len(trip)

    def _data_of(self, batch: Batch) -> bytes:
        if (data := batch.data) is not None:
            return data
        try:
            with reading(Path(self.folder or "", batch.name)) as file:
                return file.read()
        except FileNotFoundError:
            message = f"what waited for MongoDB in {self.folder} was removed, and is lost"
            report_problem(f"removal of {self.folder}", message)
            return b""

    def _delete(self, batch: Batch) -> None:
        with contextlib.suppress(OSError):  # Sending it a second time does no harm.
            Path(self.folder or "", batch.name).unlink()

    def write_out(self, count: int, note_progress: Callable[[], None]) -> None:
        """Move to the folder those of the first `count` batches that are still in memory."""
        while self._unwritten and (batch := self._unwritten[0]).name <= _name(count):
            if (data := batch.data) is not None:
                folder = self.make_folder()
                replace_file(folder / batch.name, [data], folder)
                batch.data, batch.contents = None, ()
                if batch.is_sent:  # The sender was quicker.
                    self._delete(batch)
                note_progress()
            self._unwritten.popleft()

    def write_file(self, name: str, content: BinaryIO) -> None:
        folder = self.make_folder()
        replace_file(folder / name, iter(lambda: content.read(BLOCK_BYTES), b""), folder)

    def make_folder(self) -> Path:
        """Make the folder where it is wanted or, failing that, among the temporary files."""
        with self._making_folder:
            try:
                self.folder = self._with_manifest(self.folder or self._wanted_folder)
            except OSError:
                if self.folder:
                    raise
                fallback = folders.make_private_folder(self._wanted_folder.name)
                self.folder = self._with_manifest(fallback)
            return self.folder

    def _with_manifest(self, folder: Path) -> Path:
        if not (folder / _MANIFEST).exists():
            replace_file(folder / _MANIFEST, [encode(self.manifest)], folders.make_folder(folder))
        return folder

    def disown(self) -> None:
        """Let `upload` have the folder, although this process may live on."""
        folder, self.manifest = self.make_folder(), self.manifest | {"owner": {}}
        replace_file(folder / _MANIFEST, [encode(self.manifest)], folder)

    def remove_folder(self) -> None:
        if self.folder:
            (self.folder / _MANIFEST).unlink(missing_ok=True)
            folders.remove_folder(self.folder)


def _name(number: int) -> str:
    return _BATCH_NAMES.replace("*", f"{number:012d}")


@contextlib.contextmanager
def one_sender_at_a_time(folder: Path) -> Iterator[None]:
    """Lock the folder, since a process may still be in a last attempt when `upload` starts."""
    with contextlib.ExitStack() as held:
        # Windows, and some network file systems, cannot lock a folder.
        with contextlib.suppress(OSError, NameError):
            descriptor = held.enter_context(Descriptor(folder, os.O_RDONLY))
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            # Closing is not enough once a child has been forked.
            held.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
        yield
