"""Decides which of the names that a program logs leads the update clock."""

from __future__ import annotations

from typing import Any

from ...model.counting import leading_name
from .clock import MAX_NAMES, StepSource, Trust, UpdateClock, advance_of, is_number

Key = tuple[StepSource, Any]

_MEMORY = 0.95
#: A name that moves in fewer polls than this share of the busiest one's is too rare to lead.
_REGULAR_SHARE = 0.3
#: The lead keeps its place against a near equal: its merits count this many times.
_LEADS_FAVOUR = 1.6
#: A name has ended only once it has rested for this share of the polls in which it has moved.
_MIN_REST_SHARE = 0.05


class _LoggedName:
    def __init__(self, step: Any) -> None:
        self.step = step
        self.moved = 1.0  # Polls in which it moved. This and the next fade with time.
        self.advance = 0.0
        self.fresh = 0.0  # Advance since the last window.
        self._moves = 0
        self._rest = self._longest_rest = 0  # In polls in which only other names moved.

    def note_poll(self, advance: float | None) -> None:
        """Note a poll in which some name moved. `advance` is None unless this one did."""
        self.moved *= _MEMORY
        self.advance *= _MEMORY
        if advance is None:
            self._rest += 1
        else:
            self.moved += 1
            self.advance += advance
            self.fresh += advance
            self._moves += 1
            self._rest, self._longest_rest = 0, max(self._longest_rest, self._rest)

    @property
    def has_ended(self) -> bool:
        """Whether it has rested far longer than ever before, as a bar that loaded data does."""
        return self._rest > max(1, 2 * self._longest_rest, _MIN_REST_SHARE * self._moves)


class StepAxis:
    """Chooses the lead: the most trusted regular source, and within it the finest axis."""

    def __init__(self, clock: UpdateClock) -> None:
        self._clock = clock
        self._candidates: dict[Key, _LoggedName] = {}
        self._updates_before = 0.0
        self._lead_updates = 0.0  # Fades as the candidates' figures do.

    def poll(self, updates: float) -> None:
        """See which names have moved, given the count of updates so far, and choose the lead."""
        moved: dict[_LoggedName, float] = {}
        for source in list(self._clock.sources.values()):
            for name, step in list(source.steps.items())[:MAX_NAMES]:
                candidate = self._candidates.get((source, name))
                if candidate is None:
                    self._candidates[source, name] = _LoggedName(step)
                elif step is not candidate.step and (advance := advance_of(candidate.step, step)):
                    moved[candidate] = max(advance, 0)
                    candidate.step = step
        if moved:
            self._lead_updates = _MEMORY * self._lead_updates + updates - self._updates_before
            self._updates_before = updates
            for candidate in self._candidates.values():
                candidate.note_poll(moved.get(candidate))
        if self._candidates and (moved or self._clock.leader is None):
            winner = self._winner()
            if winner != self._clock.leader:
                self._clock.take_lead(*winner)

    def logged(self) -> dict[Key, Any]:
        """The present step of each logged name."""
        return {
            (source, name): step
            for source in list(self._clock.sources.values())
            if source.trust is Trust.LOGGED
            for name, step in list(source.steps.items())
            if is_number(step)
        }

    def regular_logged(self) -> dict[Key, Any]:
        """The same, for the names that are logged about as often as any other."""
        steps = self.logged()
        moves = {key: getattr(self._candidates.get(key), "moved", 1) for key in steps}
        needed = _REGULAR_SHARE * max(moves.values(), default=0)
        return {key: step for key, step in steps.items() if moves[key] >= needed}

    def users_step(self) -> float | None:
        """The present step as the user's curves have it, or else as the lead counts them."""
        step = self._clock.step
        if self._clock.leading_trust is not Trust.LOGGED:
            step = max(self.regular_logged().values(), default=step)
        return step if is_number(step) and abs(step) < 2**63 else None

    def take_fine_steps(self) -> float:
        """The advance since the last call of a logged axis that is finer than the lead's."""
        logged = [
            candidate
            for (source, _), candidate in list(self._candidates.items())
            if source.trust is Trust.LOGGED and is_number(candidate.step)
        ]
        if not logged or not is_number(self._clock.step):
            return 0
        finest = max(logged, key=lambda candidate: candidate.step)
        fresh = finest.fresh if finest.step > 3 * self._clock.step else 0
        for candidate in logged:
            candidate.fresh = 0
        return fresh

    def _winner(self) -> Key:
        going_on = [
            key
            for key, candidate in self._candidates.items()
            if not candidate.has_ended or key[0].trust is Trust.MARKED
        ]
        needed = _REGULAR_SHARE * max(self._candidates[key].moved for key in going_on)
        by_trust: dict[Trust, list[Key]] = {}
        for key in going_on:
            if self._moves(key) >= needed or key[0].trust is Trust.MARKED:
                by_trust.setdefault(key[0].trust, []).append(key)
        best = {
            trust: leading_name(
                {key: self._moves(key) for key in keys},
                {key: (self._candidates[key].advance + 1) * self._favour(key) for key in keys},
            )
            for trust, keys in by_trust.items()
        }
        logged, optimizer = best.get(Trust.LOGGED), best.get(Trust.OPTIMIZER)
        if logged and optimizer and not self._outranks(logged, optimizer):
            del best[Trust.LOGGED]
        return best[max(best)]

    def _outranks(self, logged: Key, optimizer: Key) -> bool:
        """Whether a logged name tells more than the optimizer's steps do.

        It does if it is a finer axis, such as frames, that is logged all the time. One that leads
        already also stays if it is logged at about every optimizer step.
        """
        steps = self._candidates[optimizer].advance
        if logged == self._clock.leader and self._lead_updates >= steps / _LEADS_FAVOUR:
            return True
        is_finer = self._candidates[logged].advance * self._favour(logged) > 2 * steps
        return is_finer and self._moves(logged) >= 0.8 * self._candidates[optimizer].moved

    def _moves(self, key: Key) -> float:
        return self._candidates[key].moved * self._favour(key)

    def _favour(self, key: Key) -> float:
        return _LEADS_FAVOUR if key == self._clock.leader else 1
