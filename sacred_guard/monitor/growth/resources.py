"""The former interface, until the monitor uses `GrowthWatch`."""

from __future__ import annotations

import threading

from ...model import Reading
from .census import watches


class Resources:
    children_cpu = 0.0

    def __init__(self, cgroup: object) -> None:
        self._watch = watches[0]
        self.children: set[int] = set()

    def read(self, at: float, updates: float, holders: object) -> Reading:
        self.children = self._watch.child_pids
        return self._watch.read(at, updates, threading.main_thread().ident or 0)
