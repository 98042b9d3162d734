"""Serves a `MongoObserver`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import sacred.serializer

from ...monitor.identity import FALLBACK_FOLDER
from ...monitor.recording import Recording
from ...runtime.boundary import Boundary
from ...runtime.patches import Patches
from ...storage.metrics import Series
from ...storage.mongo.outbox import Outbox
from ...storage.mongo.stored_run import MongoRun
from ...storage.output import OutputEdit
from .destinations import Beat, Destination
from .watch import PartTimer


class _QueuedFiles:
    """Stands in for the observer's GridFS, so that an artifact does not wait for the server."""

    def __init__(self, files: Any, outbox: Outbox) -> None:
        self._files, self._outbox = files, outbox
        self._queued: set[Any] = set()

    def put(self, *args: Any, **kwargs: Any) -> Any:
        file_id = self._outbox.add_file(*args, **kwargs)
        self._queued.add(file_id)
        return file_id

    def exists(self, **query: Any) -> bool:
        return False  # Sacred asks only to avoid listing a resource twice.

    def get(self, file_id: Any) -> Any:
        # Sacred 0.8.2 reads a resource back for its md5, which is None since pymongo 4.
        return SimpleNamespace(md5=None) if file_id in self._queued else self._files.get(file_id)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._files, name)


class MongoDestination(Destination):
    def __init__(
        self, observer: Any, patches: Patches, recording: Recording, timer: PartTimer
    ) -> None:
        self._observer, self._timer, self._pid = observer, timer, os.getpid()
        self._name = type(observer).__name__
        entry, settings = observer.run_entry, recording.settings
        name = f"outbox-{observer.runs.database.name}-{entry['_id']}-{os.urandom(3).hex()}"
        folder = Path(settings.spill_dir or FALLBACK_FOLDER, name).absolute()
        self._outbox = Outbox(
            folder, observer.runs, observer.metrics, entry["_id"], entry["start_time"], settings
        )
        self._listed = 0
        if observer.overwrite:
            self._continue_series()
        patches.wrap(observer, "save", self._save)
        patches.wrap(observer, "final_save", self._save)
        patches.replace(observer, "fs", _QueuedFiles(observer.fs, self._outbox))
        recording.journal.add_mirror(self._outbox.add_journal)

    def _continue_series(self) -> None:
        """With `overwrite`, Sacred adds to the metrics that the run already has."""
        observer = self._observer
        for shown in observer.metrics.find({"run_id": observer.run_entry["_id"]}, {"name": 1}):
            self._outbox.metric_ids[shown["name"]] = shown["_id"]
        self._listed = len(self._outbox.metric_ids)
        for batch in MongoRun.earlier_attempt(
            observer.runs, observer.metrics, observer.run_entry
        ).batches():
            self._outbox.add_metrics(batch)

    def add_metrics(self, batch: Sequence[Series]) -> None:
        self._outbox.add_metrics(batch)

    def add_output(self, edit: OutputEdit) -> None:
        self._outbox.add_output(edit)

    def beat(self, beat: Beat) -> None:
        for name, document_id in list(self._outbox.metric_ids.items())[self._listed :]:
            beat.info.setdefault("metrics", []).append({"name": name, "id": str(document_id)})
            self._listed += 1
        with self._timer.part(f"{self._name} saves what changed in info"), Boundary("saving info"):
            if beat.last:
                self._outbox.complete(beat.info)
            else:
                self._outbox.add_info(beat.info, beat.verify_seconds)
        entry = self._observer.run_entry
        entry.update(heartbeat=beat.time, result=sacred.serializer.flatten(beat.result))
        with self._timer.part(f"{self._name} saves the run's document"):
            self._outbox.save_entry(entry)
        self._outbox.refresh()

    def _save(self, original: Any, attempts: int | None = None) -> None:
        """The final status is held back for `upload`, which sends it after everything else."""
        if os.getpid() == self._pid and attempts is None:
            self._outbox.save_entry(self._observer.run_entry)
            self._outbox.refresh()

    def upload(self) -> None:
        self._outbox.save_entry(self._observer.run_entry, end=True)
        self._outbox.close()
