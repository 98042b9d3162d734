"""Serves a `FileStorageObserver`."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...monitor.recording import Recording
from ...runtime.boundary import Boundary
from ...runtime.patches import Patches
from ...storage import stock_json
from ...storage.files import replace_file
from ...storage.fingerprint import fingerprint
from ...storage.metrics import Series
from ...storage.output import OutputEdit
from ...storage.run_folder import RunFolder
from .destinations import Beat, Destination
from .watch import PartTimer

_BEAT_TIME = "sacred-guard puts the time of the beat here"


class FileDestination(Destination):
    def __init__(
        self, observer: Any, patches: Patches, recording: Recording, timer: PartTimer
    ) -> None:
        self._observer, self._timer, self._pid = observer, timer, os.getpid()
        self._name = type(observer).__name__
        self._folder = RunFolder(Path(observer.dir).absolute(), recording.settings)
        self._entry: tuple[int, bytes] | None = None
        patches.replace(observer, "save_json", self._save_json)
        patches.wrap(observer, "render_template", self._render_template)

    def add_metrics(self, batch: Sequence[Series]) -> None:
        self._folder.add_metrics(batch)

    def add_output(self, edit: OutputEdit) -> None:
        self._folder.add_output(edit)

    def beat(self, beat: Beat) -> None:
        observer = self._observer
        observer.info, observer.cout = beat.info, beat.captured_out
        observer.run_entry.update(heartbeat=beat.time.isoformat(), result=beat.result)
        with self._timer.part(f"{self._name} saves what changed in info"), Boundary("saving info"):
            if beat.last:
                self._folder.complete(beat.info)
            else:
                self._folder.add_info(beat.info, beat.verify_seconds)
        with self._timer.part(f"{self._name} rewrites run.json"):
            self._save_entry()
        if not beat.last:
            self._folder.refresh()

    def _save_entry(self) -> None:
        """Encoding it costs a millisecond, and mostly only the beat's time has changed."""
        entry = self._observer.run_entry
        constant = entry | {"heartbeat": _BEAT_TIME}
        checksum = fingerprint(list(constant.values()))
        if self._entry is None or self._entry[0] != checksum:
            self._entry = checksum, stock_json.document(constant)
        stamps = (json.dumps(at).encode() for at in (_BEAT_TIME, entry["heartbeat"]))
        self._folder.save_file("run.json", self._entry[1].replace(next(stamps), next(stamps)))

    def _save_json(self, obj: Any, filename: str) -> None:
        data, folder = stock_json.document(obj), self._folder.folder
        if os.getpid() != self._pid:  # A forked child has no writer thread.
            replace_file(folder / filename, [data], folder)
        else:
            self._folder.save_file(filename, data)
            self._folder.wait_briefly()

    def _render_template(self, original: Any) -> None:
        if self._observer.template and os.getpid() == self._pid and self._folder.wait():
            self._observer.cout = (self._folder.folder / "cout.txt").read_bytes().decode()
        original()

    def close(self) -> None:
        self._folder.close()
