"""Whether a step up in the pace comes with new work, such as learning, and so begins a phase."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping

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
    earlier = range(max(1, before[-1]))
    known, pair = _lines(series.stretch(earlier)), series.compare(before, after)
    early, late = (_new_seconds(_lines(each), known, is_early) for each in pair.stretches)
    late -= _share_missed(series, earlier, is_early) * pair.late.seconds_in(OWN_WORK)
    needed = policy.EARLY_NEW_WORK_SHARE if is_early else policy.BLAMED_SHARE
    holds_the_step = pair.gain(early, late) >= needed * pair.gain_in(OWN_WORK) > 0
    end = series.stretch(range(len(series))[-len(series) // policy.END_PARTS :])
    return bool(known) and holds_the_step and _new_seconds(_lines(end), known, is_early) > 0


def _new_seconds(lines: Mapping[Site, float], known: Iterable[Site], is_early: bool) -> float:
    paths = set(map(_path, known))
    functions = {function for site in known for function in _functions(site)}

    def is_new(site: Site) -> bool:
        if _path(site) in paths:
            return False
        if site.kind in _WAITS:
            return is_early and site.waits
        return site.kind == "learner" or not functions.issuperset(_functions(site))

    return sum(seconds for site, seconds in lines.items() if is_new(site))


def _share_missed(series: Series, earlier: range, is_early: bool) -> float:
    """Estimate the share of the old work that would look new, since no sample happened to meet it.

    That is much in a large model. Every other block shows how much the rest of them missed.
    """
    if len(earlier) < 2:
        return 0
    even, odd = (_lines(series.stretch(earlier[start::2])) for start in (0, 1))
    total = sum(odd.values())
    return _new_seconds(odd, even, is_early) / total if even and total else 0


def _lines(stretch: Stretch) -> dict[Site, float]:
    """The seconds of the program's lines, with those of the threads that it waited for."""
    return lines_of(only(stretch.parts, "code")) | lines_of(awaited(stretch))


def _path(site: Site) -> Hashable:
    return site.file, site.line, site.callers


def _functions(site: Site) -> list[tuple[str, str]]:
    return [(site.file, site.function), *((each.file, each.function) for each in site.callers)]
