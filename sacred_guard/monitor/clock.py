"""Infers updates from the steps that a program logs.

Each logger notes the last step of every name. One name leads: its changes of step are the updates.
The lead goes to the finest step axis among the names that move regularly.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from time import perf_counter
from typing import Any

from ..runtime.boundary import report_error
from .tally import Tally

NOBODY: Any = object()
_STALL_FACTOR = 4
_SHORTEST_STALL = 0.03
_REGULAR_SHARE = 0.3
_MEMORY = 0.95
_MOST_NAMES = 2_000


class Trust(IntEnum):
    """How well a source's steps stand for the work done."""

    INFO_LIST = 0
    PROGRESS_BAR = 1
    OPTIMIZER = 2
    LOGGED = 3
    MARKED = 4


class Source:
    """A logger sets `steps[name]`, and calls `tick(step)` when `name == lead`."""

    def __init__(self, trust: Trust, tick: Callable[..., None]) -> None:
        self.trust, self.tick = trust, tick
        self.steps: dict[Any, Any] = {}
        self.lead: Any = NOBODY

    def mark(self, name: Any, step: Any = None) -> None:
        """The same, for callers that can afford one more call. With no step, calls are counted."""
        if type(step) is not int and type(step) is not float:
            step = self.steps.get(name, -1) + 1
        if name in self.steps or len(self.steps) < _MOST_NAMES:
            self.steps[name] = step
        if name == self.lead:
            self.tick(step)

    def catch_up(self, name: Any, count: int) -> None:
        """For a counter that is polled: each unit that it has advanced was an update."""
        self.steps[name] = count
        if name == self.lead:
            self.tick(count, polled=True)


@dataclass
class _Candidate:
    step: Any
    moved: float = 1  # Polls in which it moved. This and the next fade with time.
    advance: float = 0
    fresh: float = 0  # Advance since the last window.


class UpdateClock:
    def __init__(self, end_window: Callable[[float], None], probe: Callable[[float], None]) -> None:
        self.tally = Tally()
        self.axis = ""
        self.beating = False
        self.met_beat = False
        self.last_tick = math.inf
        self.window_due = 0.0
        self.probe_due = math.inf
        self.stall_after = math.inf
        self._end_window, self._probe = end_window, probe
        self._sources: dict[str, Source] = {}
        self._candidates: dict[tuple[str, Any], _Candidate] = {}
        self._lead: tuple[str, Any] | None = None
        self._step: Any = NOBODY
        self._usual_gap = 0.0
        self._usual_advance = 0.0

    def source(self, name: str, trust: Trust) -> Source:
        return self._sources.get(name) or self._sources.setdefault(name, Source(trust, self.tick))

    def tick(self, step: Any, polled: bool = False) -> None:
        try:
            if step == self._step:
                return
            now = perf_counter()
            gap, previous = now - self.last_tick, self._step
            self.last_tick, self._step = now, step
            if gap >= 0:
                self._count(gap, _advance(previous, step))
                if polled:
                    self.tally.updates += max(0, _advance(previous, step) - 1)
            self.met_beat = self.beating
            if now >= self.window_due or gap < 0:
                self._end_window(now)
            elif now >= self.probe_due:
                self._probe(now)
        except Exception as error:
            report_error("counting an update", error)

    def _count(self, gap: float, advance: float) -> None:
        tally, usual = self.tally, self._usual_advance
        if advance <= 0:  # A counter that was reset.
            advance = usual or 1
        elif usual and advance > 200 * usual and gap < 20 * self._usual_gap:  # One that leapt.
            advance, self._usual_advance = usual, 4 * usual
        else:
            self._usual_advance = advance if not usual else 0.9 * usual + 0.1 * advance
        tally.seconds += gap
        tally.updates += 1
        tally.steps += advance
        if self.met_beat:
            tally.overlapped_seconds += gap
            tally.overlapped_steps += advance
        if gap > tally.longest:
            tally.longest = gap
        if gap > self.stall_after:
            tally.stalls += 1
            tally.stall_seconds += gap
        # A running median, which stalls do not drag upwards.
        usual = self._usual_gap = (self._usual_gap or gap) * (
            1.1 if gap > self._usual_gap else 0.91
        )
        self.stall_after = _STALL_FACTOR * usual + _SHORTEST_STALL

    def take_lead(self, source: str, name: Any) -> None:
        """Hand the lead to a name. It keeps the axis if it is at about the same step."""
        step, previous = self._sources[source].steps.get(name), self._step
        near = 0.05 * abs(previous) + 3 * self._usual_advance if _is_number(previous) else 0
        same_source = self._lead is not None and self._lead[0] == source
        if not (same_source and near and _is_number(step) and abs(step - previous) <= near):
            self.axis = f"{source}: {name}"[:120]
        for other in self._sources.values():
            other.lead = NOBODY
        self.last_tick = self.stall_after = math.inf
        self._step, self._usual_advance, self._usual_gap = step, 0, 0
        self._lead, self._sources[source].lead = (source, name), name

    def elect(self) -> None:
        """See which names have moved since the last call, and whether one deserves the lead."""
        moved = []
        for source_name, source in list(self._sources.items()):
            for name, step in list(source.steps.items())[:_MOST_NAMES]:
                candidate = self._candidates.get((source_name, name))
                if candidate is None:
                    self._candidates[source_name, name] = _Candidate(step)
                elif step is not candidate.step and (advance := _advance(candidate.step, step)):
                    moved.append((candidate, max(advance, 0)))
                    candidate.step = step
        if moved:
            for candidate in self._candidates.values():
                candidate.moved *= _MEMORY
                candidate.advance *= _MEMORY
        for candidate, advance in moved:
            candidate.moved += 1
            candidate.advance += advance
            candidate.fresh += advance
        if self._candidates and (moved or self._lead is None):
            self._choose()

    def _choose(self) -> None:
        most = max(candidate.moved for candidate in self._candidates.values())

        def merit(key: tuple[str, Any]) -> tuple[int, float]:
            candidate, trust = self._candidates[key], self._sources[key[0]].trust
            leads = key == self._lead
            needed = _REGULAR_SHARE * most * (0.5 if leads else 1)
            if candidate.moved < needed and trust is not Trust.MARKED:
                return -1, 0
            # The lead keeps its place against a near equal.
            return trust, (candidate.advance + 1) * candidate.moved**0.5 * (1.6 if leads else 1)

        best = max(self._candidates, key=merit)
        if best != self._lead:
            self.take_lead(*best)

    def take_fine_steps(self) -> float:
        """The advance since the last call of a logged axis that is finer than the lead's."""
        logged = [
            candidate
            for (source, _), candidate in list(self._candidates.items())
            if self._sources[source].trust is Trust.LOGGED and _is_number(candidate.step)
        ]
        if not logged or not _is_number(self._step):
            return 0
        finest = max(logged, key=lambda candidate: candidate.step)
        fresh = finest.fresh if finest.step > 3 * self._step else 0
        for candidate in logged:
            candidate.fresh = 0
        return fresh


def _is_number(step: Any) -> bool:
    return type(step) is int or (type(step) is float and math.isfinite(step))


def _advance(before: Any, after: Any) -> float:
    difference: float = after - before if _is_number(before) and _is_number(after) else 1
    return difference
