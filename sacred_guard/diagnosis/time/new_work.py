"""Whether a step up in the pace comes with new work, such as learning, and so begins a phase."""

from __future__ import annotations

from collections.abc import Hashable

from ...model import Site
from ...model.conclusions.time import OWN_WORK, Stretch, lines_of, only
from .. import policy
from .accounting import awaited
from .series import Series

#: A function that only waits for one of these is a new way to be slow, and not new work.
_WAITS = ("io", "data", "device", "waiting", "communication", "subprocess")


def begins_new_work(series: Series, before: range, after: range, *, is_early: bool = False) -> bool:
    """Whether a logged name begins between these blocks, or work that holds the added time.

    Work is new if it is in or below a function that was never seen before, or if a learner's
    library is called from a new place. It must still be there at the end. While a program settles
    (`is_early`), a first wait for workers is new too, as when what they prefetched is used up.
    """
    if any(block.new_names for block in series.blocks[max(0, before[-1] - 1) : after.start + 2]):
        return True
    earlier = _lines(series.stretch(range(max(1, before[-1]))))
    paths = set(map(_path, earlier))
    functions = {function for site in earlier for function in _functions(site)}

    def is_new(site: Site) -> bool:
        if _path(site) in paths:
            return False
        if site.kind in _WAITS:
            return is_early and site.waits
        return site.kind == "learner" or not functions.issuperset(_functions(site))

    pair = series.compare(before, after)
    early, late = (sum(t for s, t in _lines(each).items() if is_new(s)) for each in pair.stretches)
    needed = policy.EARLY_NEW_WORK_SHARE if is_early else policy.BLAMED_SHARE
    holds_the_step = pair.gain(early, late) >= needed * pair.gain_in(OWN_WORK) > 0
    end = range(len(series))[-len(series) // policy.END_PARTS :]
    return bool(earlier) and holds_the_step and any(map(is_new, _lines(series.stretch(end))))


def _lines(stretch: Stretch) -> dict[Site, float]:
    """The seconds of the program's lines, with those of the threads that it waited for."""
    return lines_of(only(stretch.parts, "code")) | lines_of(awaited(stretch))


def _path(site: Site) -> Hashable:
    return site.file, site.line, site.callers


def _functions(site: Site) -> list[tuple[str, str]]:
    return [(site.file, site.function), *((each.file, each.function) for each in site.callers)]
