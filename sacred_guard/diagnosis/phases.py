"""Finds where a program takes up new work, so that it is not compared with its earlier self."""

from __future__ import annotations

import math

from . import policy
from .accounting import function_of, heaviest, only
from .conclusions import OWN_WORK, Shift
from .rises import Course

#: A function that only waits for one of these is a new way to be slow, and not new work.
_WAITS = ("io", "data", "waiting", "communication", "subprocess")


def new_work(course: Course) -> Shift | None:
    """The first step up at which a logged name begins, or a function that then stays."""
    series, curve = course.series, course.curve
    for before, after in zip(curve.pieces, curve.pieces[1:]):
        if curve.change(before[-1:], after[:1]).value < math.log(policy.WANDER):
            continue
        pair, point = series.compare(before, after), after.start
        part, gain = heaviest(only(pair.gains(), "code"))
        if any(block.new_names for block in series.blocks[point - 1 : point + 2]):
            return Shift("new_work", pair, part.site)
        if part.site is None or part.site.kind in _WAITS:
            continue
        # The block before the step may hold its first moments, and so is left out.
        earlier, last = (
            {function_of(each) for each in only(series.stretch(points).parts, "code")}
            for points in (range(point - 1), course.ends()[1])
        )
        is_new = bool(earlier) and function_of(part) in last - earlier
        if is_new and gain >= policy.BLAMED_SHARE * pair.gain_in(OWN_WORK):
            return Shift("new_work", pair, part.site)
    return None
