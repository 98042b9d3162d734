"""Finds a job whose updates have stopped and which gets nowhere, and follows its waits."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

from ..model import Cause, Timeline
from ..model.conclusions.standstill import Standstill, Wait
from ..model.recorded.silence import HelperDeath, Silence, ThreadState
from ..model.tables import grouped
from . import policy

#: A rank that is in one of these may only be waiting for another.
_COLLECTIVE_KINDS = ("communication", "learner", "device")


def open_silence(timeline: Timeline) -> Silence | None:
    """Return the silence that the recording ends in, if no update has followed it."""
    silence, windows = timeline.silence, timeline.windows
    if silence is None or (windows and windows[-1].end > silence.at):
        return None
    if (state := timeline.state) and state.kind == "finished" and not state.awaits_code:
        return None  # The wait ended after all.
    return _extended(silence) if timeline.observed and not timeline.process else silence


def _extended(watched: Silence) -> Silence | None:
    """Say for how long a thread that was watched from outside has been still.

    A log may be written late, so its age alone proves nothing until it is overdue. But a thread
    that was woken far more seldom than its updates used to come has made none.
    """
    trainer, is_overdue = watched.trainer, _is_overdue(watched)
    has_slept = trainer.still_s > policy.STILL_FACTOR * (watched.longest_s or policy.QUICK_SECONDS)
    if trainer.has_moved or not (has_slept or is_overdue):
        # A spin looks the same as a loop that makes each update, until the log is overdue.
        is_late = watched.seconds > policy.STILL_SECONDS + policy.STILL_FACTOR * watched.longest_s
        return watched if is_overdue or (is_late and trainer.motion == "looping") else None
    still = dataclasses.replace(trainer, still_s=watched.seconds)
    return dataclasses.replace(watched, trainer=still)


def _is_overdue(silence: Silence) -> bool:
    return silence.seconds > policy.LATE_WRITE_SECONDS + policy.LATE_UPDATES * silence.longest_s


def may_stand_still(timeline: Timeline, job: Sequence[Timeline]) -> bool:
    """Whether a recording ends in a silence that is neither a standstill nor known to be none."""
    silence = open_silence(timeline)
    if timeline.observed and timeline.windows and not timeline.process:
        longest = max(each.longest for each in timeline.windows)
        late = timeline.observed[0].start - timeline.windows[-1].end
        if late > policy.LATE_WRITE_SECONDS + policy.LATE_UPDATES * longest:
            return silence is None or silence.in_loop
        if silence and silence.trainer.motion == "looping":
            return True
    ranks = filter(None, (open_silence(each) for each in job if each.rank is not None))
    if silence is None or not silence.in_loop:
        return False
    return all(_stands(each, policy.DOUBTFUL_STILL_SHARE) for each in (silence, *ranks))


def find_standstill(timelines: Sequence[Timeline]) -> Standstill | None:
    leads = [each for each in timelines if not each.role]
    # Workers that make updates stand for the job only where the process above them makes none.
    trainers = leads if any(each.windows for each in leads) else timelines
    waits = [_followed(each, silence) for each in trainers if (silence := open_silence(each))]
    stuck = [wait for wait in waits if _stands(wait.silence) and _is_training(wait)]
    if not stuck:
        return None
    ranks = [each for each in leads if each.rank is not None]
    if len(ranks) > 1 and (
        among_ranks := [wait for wait in waits if wait.timeline.rank is not None]
    ):
        return _among_ranks(ranks, among_ranks, stuck[0])
    # One worker of several may rest while the others train.
    if stuck[0].timeline.role and any(_goes_on(each, stuck[0]) for each in trainers):
        return None
    return Standstill(_cause(stuck[0]), stuck[:1])


def _among_ranks(
    ranks: Sequence[Timeline], waits: Sequence[Wait], first: Wait
) -> Standstill | None:
    """Blame the ranks that are elsewhere than in the collective, or else the fewest in one."""
    if any(_goes_on(rank, first) for rank in ranks) or not all(_stands(w.silence) for w in waits):
        return None
    groups = grouped(waits, lambda wait: wait.end.site and str(wait.end.site))
    stuck, *rest = sorted(groups, key=lambda group: (_may_wait_for_ranks(group[0]), len(group)))
    waiting = [wait for group in rest for wait in group]
    absent = [rank for rank in ranks if open_silence(rank) is None]
    # A rank that counts its updates more seldom has no silence to record as yet.
    slowest = max((w.longest for r in absent if not r.finished for w in r.windows), default=0)
    if first.silence.seconds < policy.STILL_SECONDS + policy.STILL_FACTOR * slowest:
        return None
    if absent and _may_wait_for_ranks(stuck[0]):
        return Standstill("other", [*stuck, *waiting], absent=absent)
    return Standstill(_cause(stuck[0]), stuck, waiting)


def _may_wait_for_ranks(wait: Wait) -> bool:
    return wait.end.site is not None and wait.end.site.kind in _COLLECTIVE_KINDS


def _goes_on(timeline: Timeline, stuck: Wait) -> bool:
    """Whether a process made an update in the later half of another's silence."""
    if not (timeline.windows and timeline.started and stuck.timeline.started):
        return False
    middle = stuck.timeline.started + stuck.silence.at - stuck.silence.seconds / 2
    return timeline.started + timeline.windows[-1].end > middle


def _is_training(wait: Wait) -> bool:
    """Whether updates are owed. Before the pace is known, only a wait for somebody shows that."""
    silence = wait.silence
    if silence.usual_s:
        return silence.in_loop
    is_blocked_by_another = wait.death or len(wait.chain) > 1 or silence.trainer.awaits == "rank"
    return bool(is_blocked_by_another) or (silence.in_loop and silence.trainer.awaits != "")


def _stands(silence: Silence, share: float = 1) -> bool:
    """Whether the training thread, and all that it may depend on, have long got nowhere."""
    needed = max(policy.STILL_SECONDS, policy.STILL_FACTOR * silence.longest_s)
    if not silence.usual_s:
        needed = policy.FIRST_STILL_SECONDS
    awaited = [silence.trainer, *_depended_on(silence)]
    return silence.trainer.still_s >= share * needed and not any(
        each.motion == "debugged" or (each.has_moved and each.still_s < needed) for each in awaited
    )


def _depended_on(silence: Silence) -> list[ThreadState]:
    """Return the threads whose work could end the training thread's wait."""
    trainer = silence.trainer
    if trainer.site and trainer.site.kind == "logging":
        return []
    reached = [trainer]
    for thread in reached:  # The list grows on the way.
        reached += [each for each in _partners(thread, silence) if each not in reached]
    # Nothing tells what a loop polls, or what a socket or a bare call waits for.
    is_unknown = trainer.motion == "looping" or not trainer.awaits
    for_workers = is_unknown or len(reached) > 1 or trainer.awaits != "thread"
    return reached[1:] + [
        each
        for each in silence.others
        if (for_workers if each.worker else not each.is_idle)
        and (each.worker or trainer.motion == "looping" or not each.is_serving)
    ]


def _partners(thread: ThreadState, silence: Silence) -> Iterator[ThreadState]:
    for other in silence.others:
        if other.worker == thread.worker and other.name in thread.partners:
            yield other


def _followed(timeline: Timeline, silence: Silence) -> Wait:
    """Follow the training thread's wait from one thread to the next, as far as it leads."""
    chain = [silence.trainer]
    while following := _next_in_chain(chain, silence):
        chain.append(following)
    death = _death_behind(chain[-1], silence)
    return Wait(timeline, silence, chain, death)


def _next_in_chain(chain: Sequence[ThreadState], silence: Silence) -> ThreadState | None:
    last = chain[-1]
    if last.site and last.site.kind == "logging":
        return None
    candidates = list(_partners(last, silence))
    if last.awaits in ("worker", "rank") and not last.worker:
        candidates += [each for each in silence.others if each.worker and not each.is_idle]
    candidates = [each for each in candidates if each.site and each not in chain]
    # A thread that waits for work is the end of nothing, unless that work comes from a worker.
    candidates = [each for each in candidates if not each.is_idle or each.awaits == "worker"]
    alike = grouped(candidates, lambda each: each.site)
    odd = min(
        alike, key=lambda group: (group[0].is_idle, bool(group[0].awaits), len(group)), default=None
    )
    return odd[0] if odd else None


def _death_behind(end: ThreadState, silence: Silence) -> HelperDeath | None:
    """Return the first recent death of the kind that the thread waits for, or may poll for."""
    if end.worker or (end.site and end.site.kind == "logging"):
        return None
    recent = max(policy.DEATH_SECONDS, policy.DEATH_UPDATES * silence.usual_s * bool(end.awaits))
    # Whether it was a worker, the likelier answer first.
    kinds = {"worker": (True, False), "thread": (False,), "rank": ()}.get(end.awaits, (True, False))
    deaths = [each for each in silence.deaths if each.before_s < recent]
    return next((each for kind in kinds for each in deaths if each.is_worker == kind), None)


def _cause(wait: Wait) -> Cause:
    if wait.end.site is None:
        return "other" if wait.death else "unexplained"
    return "logging" if wait.end.site.kind == "logging" else "other"
