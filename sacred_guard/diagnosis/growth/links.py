"""Links a slowdown to the growing container that the slow code goes through."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from ...model import Holder, Site, Timeline
from ...model.conclusions.growth import Container, Growth
from ...model.recorded.memory import RESOURCE
from .. import policy


def container_behind(growth: Growth, timeline: Timeline, site: Site | None) -> Container | None:
    """The growing container that a line uses, or with no line, that costs the collector most."""
    growing = [
        each
        for each in growth.containers
        if each.timeline is timeline and each.rise and each.holder.type != RESOURCE
    ]
    if site is None:
        tracked = [each for each in growing if each.holder.unit != "bytes"]
        many = [each for each in tracked if each.gained > policy.MIN_COLLECTED_ITEMS]
        return max(many, key=lambda each: each.gained * (each.holder.item_bytes or 1), default=None)
    for back in range(1 if site.callee and not site.approximate else policy.LINES_BACK + 1):
        if used := [each for each in growing if _is_used_at(each.holder, site, site.line - back)]:
            return max(used, key=lambda each: (not each.is_bounded, each.holder.length))
    return None


def _is_used_at(holder: Holder, site: Site, line: int) -> bool:
    if f"{site.function}:{line}" in holder.used_by.split():
        return True
    return any(
        each.file == site.file and each.first <= line <= each.last for each in holder.used_at
    )


def without(growth: Growth, containers: Sequence[Container]) -> Growth:
    """Take the containers that cause a slowdown out of those that are called harmless."""
    names = {each.holder.name for each in containers}
    # One line can add to several, as a metric's `update` does, and one fix mends them all.
    lines = {each.holder.added_at for each in containers} - {None}

    def is_told_of(each: Container | None) -> bool:
        return each is not None and (each.holder.name in names or each.holder.added_at in lines)

    return dataclasses.replace(
        growth,
        harmless=[like for like in growth.harmless if not is_told_of(like.source.container)],
        settled=[each for each in growth.settled if not is_told_of(each)],
        slowing=containers,
    )
