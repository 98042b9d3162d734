"""The former interface, until the monitor uses `GrowthWatch`."""

from __future__ import annotations

from ...model import Holder
from .watch import GrowthWatch

watches: list[GrowthWatch] = []


class Census:
    users_data_grows = False

    def __init__(self, functions: object) -> None:
        self._watch = GrowthWatch()
        watches[:] = [self._watch]
        self.include = self._watch.include

    def look(self, elapsed: float, memory_is_rising: bool) -> tuple[Holder, ...]:
        self._watch.look()
        return ()
