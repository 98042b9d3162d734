"""Joins what was seen from outside a running job with the history that its logs give.

Nothing is known of where the time went earlier. So a part is blamed for a rise only if it is
large enough now to hold that rise, and no other part is.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

from ...model import Timeline
from ...model.conclusions.time import LOGGING, Conclusion, Stretch, TimeFault, only
from .. import policy
from .accounting import heaviest
from .costs import contention, steady_cost
from .steady_work import avoidable_work


def judge_observed(
    timeline: Timeline, now: Stretch, history: Sequence[TimeFault]
) -> Iterator[Conclusion]:
    logging = steady_cost(timeline, now, LOGGING, "logging")
    seen: list[Conclusion] = [*filter(None, [logging]), *avoidable_work(timeline, now)]
    if waiting := steady_cost(timeline, now, ("core_wait",), "other"):
        seen += contention(waiting, logging_is_costly=logging is not None)
    thread = steady_cost(timeline, now, ("thread",), "other")
    for fault in history:
        if fault.cause == "logging":  # The history has told the same story.
            seen = [each for each in seen if each is not logging]
        if fault.cause != "unexplained" or not fault.goes_on:
            yield fault
            continue
        needed = policy.OBSERVED_BLAMED_SHARE * fault.share_now
        # A wait for a core stretches logging too, so logging is set against the time without it.
        waited = now.share_in(("core_wait",))
        costs = [
            cost
            for cost in (*seen, thread)
            if isinstance(cost, TimeFault)
            and cost.share >= needed * (1 - waited * (cost is logging))
        ]
        if costs:
            cost = costs[0]
            seen = [each for each in seen if each is not cost]
            cause, part, share = cost.cause, cost.culprit, cost.share
        else:
            code = only(now.parts, "code")
            part, seconds = heaviest(code)
            others = {p: t for p, t in code.items() if p.function != part.function}
            share, next_share = (t / now.window.seconds for t in (seconds, heaviest(others)[1]))
            cause = "other" if share >= needed > next_share else "unexplained"
        yield dataclasses.replace(
            fault,
            cause=cause,
            culprit=part,
            share=share,
            explained=min(1.0, share / fault.share_now),
            reason="observed",
        )
    yield from seen
