"""Words the remarks: what looks alarming, or idle, but is no fault."""

from __future__ import annotations

from collections.abc import Iterator

from ...model import Note
from ...model.conclusions.job import Diagnosis
from ...model.conclusions.time import (
    IdleCores,
    PrintedRate,
    RecurringWork,
    Remark,
    Shift,
    StolenTime,
)
from ...model.units import duration, number
from . import standstill
from .blind_spots import not_judged
from .phrases import by_group, change, line, moment, process_names, times


def notes(diagnosis: Diagnosis) -> Iterator[Note]:
    shown, trainers = diagnosis.shown, [judged.timeline for judged in diagnosis.trainers]
    yield from (_note(remark, shown.timeline.origin) for remark in diagnosis.remarks)
    yield from standstill.notes(diagnosis.silence)
    if diagnosis.findings and diagnosis.blind_spots:  # With no finding, the summary is shown.
        yield Note("blind_spot", not_judged(diagnosis.blind_spots))
    if shown.pauses:
        count, total = len(shown.pauses), duration(sum(seconds for _, seconds in shown.pauses))
        often = f" in all ({times(count)})" if count > 1 else ""
        yield Note("pause", f"The run was paused for {total}{often}, which is not counted.")
    if len(trainers) > 1:
        summary = f"{len(trainers)} processes were judged as one run: {process_names(trainers)}."
        if diagnosis.waiting:
            summary += f" {process_names(diagnosis.waiting)} only waited for the one at fault."
        yield Note("processes", summary)


def _note(remark: Remark, origin: float) -> Note:
    if isinstance(remark, Shift):
        kind = "machine_speed" if remark.kind == "slower_machine" else "phase_change"
        return Note(kind, _shift(remark, origin))
    if isinstance(remark, RecurringWork):
        return Note("phase_change", _recurring_work(remark))
    if isinstance(remark, IdleCores):
        return Note("underused_cores", _idle_cores(remark))
    if isinstance(remark, PrintedRate):
        pair = remark.comparison
        early, late = (number(1 / each.window.step_seconds) for each in (pair.early, pair.late))
        return Note(
            "cumulative_rate",
            f"The printed rate fell from {number(remark.highest)} to {number(remark.last)}, but it "
            f"is an average since the start. The true rate was {early} steps a second once the "
            f"run had settled, and {late} at its end.",
        )
    return Note("machine_speed", _stolen_time(remark))


def _stolen_time(stolen: StolenTime) -> str:
    return (
        f"Other virtual machines on this host took {stolen.share:.0%} of the time (steal time). "
        "Such spells often pass."
    )


def _shift(shift: Shift, origin: float) -> str:
    pair = shift.comparison
    at = moment(pair.early.end - origin)
    where = f" The added time is in {line(shift.site)}." if shift.site else ""
    return {
        "new_work": f"{change(pair)} at {at}, when new work began, such as learning.{where}",
        "settling": f"{change(pair)} by {at} and stayed there, as when learning starts.{where}",
        "warm_up": f"{change(pair)} after a slow start that lasted until {at}.",
        "longer_updates": "Updates take longer because they hold more steps, as when episodes "
        "lengthen. A step takes no longer.",
        "shorter_episodes": "Updates became shorter and hold fewer steps, as when episodes "
        "shorten. Their fixed cost therefore weighs more on each step.",
        "slower_machine": f"{change(pair)}, but the machine itself got slower.",
    }[shift.kind]


def _recurring_work(work: RecurringWork) -> str:
    whole = work.whole
    if work.cycles:
        return f"The pace repeats in {work.cycles} cycles, so each was compared with the others."
    usual = whole.calm_pace * whole.steps
    where = f", in {line(work.site)}" if work.site else ""
    return (
        f"Steps were held up {times(whole.stalls)} for about "
        f"{duration(whole.stall_seconds / whole.stalls)}, which is {1 - usual / whole.seconds:.0%} "
        f"of the run{where}. That fits regular work, such as rollouts or evaluation."
    )


def _idle_cores(idle: IdleCores) -> str:
    window = idle.whole.window
    groups = sorted(by_group(idle.whole.parts).items(), key=lambda group: -group[1])[:5]
    shares = [f"{name} {t / window.seconds:.0%}" for name, t in groups if t > window.seconds / 200]
    return (
        f"The job kept {round((window.job_cpu or 0) / window.seconds, 1):g} of {window.cores:g} "
        f"cores busy. Its time went to: {', '.join(shares)}."
    )
