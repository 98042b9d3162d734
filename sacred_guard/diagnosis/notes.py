"""Notes about what looks alarming, or idle, but is no fault."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..model import Note, Sample
from ..units import duration, number
from .accounting import Comparison, account


def cumulative_rate(printed: Sequence[tuple[float, float]], pair: Comparison) -> Iterator[Note]:
    rates = [rate for _, rate in printed]
    if rates and max(rates) > 1.03 * rates[-1]:
        early, late = (number(1 / sample.step_seconds) for sample in (pair.early, pair.late))
        yield Note(
            "cumulative_rate",
            f"The printed rate fell from {number(max(rates))} to {number(rates[-1])}, but it is an "
            f"average since the start. The true rate was {early} steps a second early on, and "
            f"{late} late in the run.",
        )


def underused_cores(whole: Sample) -> Iterator[Note]:
    if whole.job_cpu is None or whole.cores is None:
        return
    busy = whole.job_cpu / whole.seconds
    if whole.cores >= 2 and busy <= 0.58 * whole.cores:
        groups = sorted(account(whole).by_group().items(), key=lambda group: -group[1])
        shares = [
            f"{name} {t / whole.seconds:.0%}" for name, t in groups if t > whole.seconds / 200
        ]
        yield Note(
            "underused_cores",
            f"The job kept {round(busy, 1):g} of {whole.cores:g} cores busy. Its time went to: "
            f"{', '.join(shares[:5])}. More rollout or data workers could use the rest.",
        )


def pauses(paused: Sequence[Sample]) -> Iterator[Note]:
    if paused:
        lengths = " and ".join(duration(sample.longest) for sample in paused)
        yield Note("pause", f"The run stood still for {lengths}, which is not counted.")
