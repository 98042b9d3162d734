"""Chooses the samples to judge, and sums them into blocks."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from ..model import Sample, merge
from .thresholds import LIMITS

_MOST_PAUSES = 2
_PAUSE_FACTOR = 5


def on_main_axis(samples: Sequence[Sample]) -> list[Sample]:
    """Steps of different axes do not compare, so the axis that led longest is judged."""
    seconds: dict[str, float] = {}
    for sample in samples:
        seconds[sample.axis] = seconds.get(sample.axis, 0) + sample.seconds
    axis = max(seconds, key=seconds.__getitem__, default="")
    return [sample for sample in samples if sample.axis == axis]


def without_pauses(samples: Sequence[Sample]) -> tuple[list[Sample], list[Sample]]:
    """Set aside one or two gaps that dwarf every other: a suspend, a debugger, a restart."""
    longest = sorted(sample.longest for sample in samples)
    if len(longest) <= 2 * _MOST_PAUSES:
        return list(samples), []
    usual_run = sum(sample.seconds for sample in samples) - sum(longest[-_MOST_PAUSES:])
    limit = max(_PAUSE_FACTOR * longest[-_MOST_PAUSES - 1], 0.02 * usual_run, 0.5)

    def is_pause(sample: Sample) -> bool:
        return sample.longest > limit and sum(sample.beat_parts.values()) < sample.longest / 2

    return [s for s in samples if not is_pause(s)], [s for s in samples if is_pause(s)]


def after_warm_up(samples: Sequence[Sample]) -> list[Sample]:
    skipped = LIMITS.warm_up_share * sum(sample.seconds for sample in samples)
    ends = itertools.accumulate(sample.seconds for sample in samples)
    return [sample for sample, end in zip(samples[:-1], ends) if end > skipped] + [*samples[-1:]]


def blocks_of(samples: Sequence[Sample], count: int = LIMITS.blocks) -> list[Sample]:
    """Blocks of about equal time. Neighbouring updates are correlated; blocks hardly are."""
    total = sum(sample.seconds for sample in samples)
    groups: dict[int, list[Sample]] = {}
    for sample, end in zip(samples, itertools.accumulate(s.seconds for s in samples)):
        groups.setdefault(int((end - sample.seconds / 2) / total * count), []).append(sample)
    return [merge(group) for group in groups.values()]


def early_and_late(blocks: Sequence[Sample]) -> tuple[Sample, Sample]:
    quarter = max(1, round(len(blocks) / 4))
    return merge(blocks[:quarter]), merge(blocks[-quarter:])
