"""Serves a `FileStorageObserver`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...monitor.recording import Recording
from ...runtime.boundary import Boundary
from ...runtime.lifetime import Home
from ...runtime.patches import Patches
from ...storage.changes import stock_json
from ...storage.changes.fingerprint import fingerprint
from ...storage.changes.metrics import NewPoints
from ...storage.changes.output import OutputEdit
from ...storage.files.run_folder import RunFolder, RunJson
from .destinations import Beat, Destination
from .stock import observer_class
from .watch import PartTimer

_BEAT_TIME = "sacred-guard puts the time of the beat here"


class FileDestination(Destination):
    def __init__(
        self, observer: Any, patches: Patches, recording: Recording, timer: PartTimer
    ) -> None:
        self._observer, self._timer, self._home = observer, timer, Home()
        self._name, self._dir = type(observer).__name__, observer.dir
        self._folder = RunFolder(Path(observer.dir).absolute(), recording.settings)
        self._entry: tuple[int, RunJson] | None = None
        self._is_complete = False
        self._folder.settle()  # The program may move the folder as soon as it begins.
        kind = observer_class("FileStorageObserver")
        patches.wrap_for(observer, kind, "save_json", self._save_json)
        patches.wrap_for(observer, kind, "render_template", self._render_template)

    def still_serves(self) -> bool:
        return self._follow_folder()

    def _follow_folder(self) -> bool:
        """Follow a folder that was moved. Return False if the observer has gone to another."""
        wanted = self._observer.dir
        if wanted and wanted != self._dir:
            old, new = self._folder.folder, Path(wanted).absolute()
            if (old / "run.json").exists() and old.resolve() != new.resolve():
                return False
            self._dir = wanted
            self._folder.move_to(new)
        return bool(wanted)

    def add_metrics(self, batch: Sequence[NewPoints]) -> None:
        self._folder.add_metrics(batch)

    def add_output(self, edit: OutputEdit) -> None:
        self._folder.add_output(edit)

    def beat(self, beat: Beat) -> None:
        observer = self._observer
        observer.info, observer.cout = beat.info, beat.captured_out
        observer.cout_write_cursor = len(beat.captured_out)
        observer.run_entry.update(heartbeat=beat.time.isoformat(), result=beat.result)
        with self._timer.part(f"{self._name} saves what changed in info"), Boundary("saving info"):
            if beat.last:
                self._complete(beat.info)
            else:
                self._folder.add_info(beat.info, beat.verify_seconds)
        if not beat.last:
            self._folder.refresh(at_any_cost=beat.verify_seconds == math.inf)
        with self._timer.part(f"{self._name} rewrites run.json"):
            self._save_entry()

    def _save_entry(self) -> None:
        """Save run.json, which is encoded again only if more than the beat's time has changed."""
        entry = self._observer.run_entry
        constant = entry | {"heartbeat": _BEAT_TIME}
        checksum = fingerprint(list(constant.items()))
        if self._entry is None or self._entry[0] != checksum:
            parts = stock_json.document(constant).partition(_BEAT_TIME.encode())
            self._entry = checksum, RunJson(*parts)
        self._folder.save_entry(self._entry[1]._replace(stamp=entry["heartbeat"].encode()))

    def _save_json(self, original: Any, obj: Any, filename: Any) -> None:
        """Put Sacred's writes of run.json in order with the guard's own."""
        if filename == "run.json" and self._home.is_here and self.still_serves():
            self._folder.save_entry(RunJson(stock_json.document(obj)))
            self._folder.settle()
        else:
            original(obj, filename)

    def _render_template(self, original: Any) -> None:
        """Give a template all the output, of which memory has only the tail."""
        if self._observer.template and self._home.is_here and self._folder.drain():
            with Boundary("reading the output for a template"):
                text = (self._folder.folder / "cout.txt").read_bytes().decode(errors="replace")
                self._observer.cout, self._observer.cout_write_cursor = text, len(text)
        original()

    def _complete(self, info: dict[Any, Any] | None) -> None:
        if not self._is_complete:
            self._is_complete = True
            self._folder.complete(info)

    def settle(self) -> None:
        if self._is_complete:
            self._folder.drain()
        else:
            self._folder.settle()

    def hand_back(self) -> None:
        self._follow_folder()
        self._complete(None)

    def close(self) -> None:
        self._complete(None)
        self._folder.close()
