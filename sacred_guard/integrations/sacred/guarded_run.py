"""Ties one Sacred run to a recording, from its start to its last event."""

from __future__ import annotations

import dataclasses
import itertools
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from ...monitor import session
from ...monitor.ending import exits
from ...monitor.recording import Recording
from ...monitor.updates.clock import Trust
from ...runtime import lifetime
from ...runtime.boundary import Boundary
from ...runtime.libraries import Library
from ...runtime.patches import Patches
from ...runtime.settings import OWN_FOLDER, Settings
from ...runtime.threads import sheltered
from ...storage.changes import stock_json
from .. import torch_compile
from .beat import IncrementalHeartbeat, can_replace_heartbeat
from .selection import behind_queue, warn_of_silent_servers
from .stock import observer_class
from .watch import time_stock_run

_MAX_INFO_LISTS = 64
_MAX_SETTINGS = 500
_MAX_SETTING_CHARS = 500


def _patch(module: ModuleType, patches: Patches, settings: Settings) -> None:
    def emit_started(original: Any, run: Any) -> Any:
        with Boundary("attaching to a Sacred run"):
            attach(run, settings, patches)
        return original(run)

    patches.wrap(module.Run, "_emit_started", emit_started)


SACRED = Library(
    "sacred.run", _patch, versions=((0, 8, 2), (0, 8, 7)), logger_frames=("sacred", "pymongo")
)


def attach(run: Any, settings: Settings, installation: Patches | None = None) -> None:
    """Guard a run as it starts. A second call for the same run does nothing."""
    if "_sacred_guard" not in vars(run):
        stock_json.pickler()  # Even a run that is only watched may have a History in its info.
        guarded = GuardedRun(run, _with_observers_choices(run, settings))
        if installation:
            guarded.end_with(installation)


def _with_observers_choices(run: Any, settings: Settings) -> Settings:
    """Apply the settings given to a `GuardObserver`, whichever way in came first."""
    for observer in run.observers:
        chosen = getattr(observer, "__dict__", {}).get("chosen_settings") or {}
        values = {name: getattr(observer.guard_settings, name) for name in chosen}
        settings = dataclasses.replace(settings, **values)
    return settings


def _plain_settings(config: Any) -> Iterator[tuple[str, Any]]:
    """Yield the entries by which the runs of a sweep can be told apart, under dotted names."""
    from sacred.utils import iterate_flattened

    for name, value in itertools.islice(iterate_flattened(config), _MAX_SETTINGS):
        is_number = type(value) in (bool, int, float) and abs(value) < 2**63
        # A long text is left out. Cut short, it might hide from the journal that it has a secret.
        if is_number or (type(value) is str and len(value) <= _MAX_SETTING_CHARS):
            yield str(name), value


class GuardedRun:
    def __init__(self, run: Any, settings: Settings) -> None:
        self._run, self._settings, self._home = run, settings, lifetime.Home()
        self._patches = Patches()
        self._heartbeat: IncrementalHeartbeat | None = None
        self._recording: Recording | None = None
        self._ending = threading.RLock()
        self._patches.replace(run, "_sacred_guard", self)
        self._patches.wrap(run, "_start_heartbeat", self._start_heartbeat)
        self._patches.wrap(run, "_wait_for_observers", self._wait_for_observers)
        if not settings.watch_only:
            warn_of_silent_servers(run)

    def end_with(self, installation: Patches) -> None:
        """Have `uninstall()` end the recording. The files are still seen to their end."""
        installation.on_undo(self._end_recording)
        self._patches.on_undo(lambda: installation.forget(self._end_recording))

    def _start_heartbeat(self, original: Any) -> None:
        """Begin to guard, now that the observers have made their folders and documents."""
        with Boundary("guarding a Sacred run"):
            self._begin()
        original()

    def _begin(self) -> None:
        run, patches, settings = self._run, self._patches, self._settings
        recording = self._recording = session.claim(settings)
        recording.include(run)
        kind = observer_class("FileStorageObserver")
        folders = [o.dir for o in map(behind_queue, run.observers) if isinstance(o, kind) and o.dir]
        if folders:
            recording.place(Path(folders[0], OWN_FOLDER), own_run=True)
        with Boundary("describing a Sacred run"):
            name = " ".join(map(str, filter(None, [run.experiment_info.get("name"), run._id])))
            recording.describe(name=name, config=dict(_plain_settings(run.config)))
        recording.pollers.append(self._count_info_lists)
        torch_compile.keep_out_unpatched(patches)
        if not settings.watch_only and SACRED.can_fix() and can_replace_heartbeat(run):
            self._heartbeat = IncrementalHeartbeat(run, patches, recording)
            patches.on_undo(lifetime.at_exit(self._save_at_exit))
            patches.on_undo(lifetime.before_exec(self._save_before_exec))
        else:
            time_stock_run(run, patches, recording)

        def emit_heartbeat(original: Any) -> None:
            recording.measured_threads.add(threading.get_native_id())
            with recording.cutter.beat():
                original()

        patches.wrap(run, "_emit_heartbeat", emit_heartbeat)

    def _count_info_lists(self) -> None:
        """Count updates by the lengths of the lists in `info`, for a run that logs only there."""
        if self._recording and isinstance(self._run.info, dict):
            source = self._recording.clock.source("info", Trust.INFO_LIST)
            for key, value in list(self._run.info.items())[:_MAX_INFO_LISTS]:
                if type(value) is list and value:
                    source.catch_up(key, len(value))

    def _save_at_exit(self) -> None:
        if self._home.is_here:
            sheltered(self._end, self._exit_patience)

    def _save_before_exec(self) -> None:
        if self._heartbeat and self._home.is_here:
            sheltered(self._heartbeat.save_so_far, self._exit_patience)

    @property
    def _exit_patience(self) -> float:
        """The longest wait at exit, since a handler that exits may hold an observer's lock."""
        return 4 * max(self._settings.exit_wait_seconds, 1)

    def _wait_for_observers(self, original: Any) -> None:
        """Sacred calls this last, while the exception that ended the run is still on its way."""
        try:
            if self._recording and self._run.status != "COMPLETED":
                with Boundary("noting how a Sacred run ended"):
                    self._recording.state = exits.state_after(sys.exc_info()[1])
            original()
        finally:
            if self._home.is_here:
                sheltered(self._end)

    def _end_recording(self) -> None:
        recording, self._recording = self._recording, None
        if recording:
            session.release(recording)

    def _end(self) -> None:
        with self._ending, Boundary("ending a Sacred run"):
            heartbeat, self._heartbeat = self._heartbeat, None
            try:
                if heartbeat:
                    heartbeat.close(before_upload=self._end_recording)
            finally:
                self._end_recording()
                self._patches.undo()
