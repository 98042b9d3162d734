"""The four questions that every report answers, each in a few words."""

from __future__ import annotations

import re
from typing import NamedTuple

from ...model import Finding
from ...model.results import RunResult
from ...model.trends import Forecast, Track
from ...model.units import DAY_SECONDS, amount, duration, number, rate
from ..wording.phrases import how_much_faster, is_from_the_start, time_left
from . import costs, has_died, job_memory

_KINDS = ("job", "processes", "holder")
_GOALS = {"growth": "Stop the growth", "standstill": "Get it moving"}


class Answer(NamedTuple):
    headline: str
    detail: str = ""
    alarming: bool = False


def when(run: RunResult) -> Answer:
    if not run.findings:
        if not run.pace:
            return Answer("Not known", "too little data to give a pace")
        step = run.pace.late_step_seconds
        return Answer("No slowdown", f"{duration(step)} a step, or {number(1 / step)} a second")
    evidence = run.findings[0].evidence
    onset, lost, full_in = map(evidence.get, ("onset_s", "lost_s", "full_in_s"))
    details = [f"{duration(lost)} lost so far"] if lost else []
    if full_in is not None:
        details.append(f"the limit is reached in about {duration(full_in)}")
    later = later_onset(run, run.findings[0])
    began = f"After {duration(later)}" if later else "From the start"
    if onset is None:
        began = "Onset not known"
    return Answer(began, "; ".join(details), alarming=True)


def later_onset(run: RunResult, finding: Finding) -> float | None:
    """When a problem began, unless it was there from the start."""
    onset: float = finding.evidence.get("onset_s") or 0
    return None if is_from_the_start(onset, run.pace.seconds if run.pace else 0) else onset


def where(run: RunResult) -> Answer:
    if run.findings:
        worst = run.findings[0]
        if place := worst.location:
            return Answer(f"{place.file}:{place.line}", f"in {place.function}", alarming=True)
        if worst.cause == "unexplained":
            return Answer("Not known", "this data does not show the cause")
        side = "In logging" if worst.cause == "logging" else "No line known"
        return Answer(side, worst.culprit, alarming=True)
    if run.savings and (place := (best := run.savings[0]).location):
        return Answer(f"{place.file}:{place.line}", f"{best.share:.0%} of a step")
    if run.pace and (lines := costs.by_line(run)):
        site, share = lines[0].site, lines[0].cost.late / run.pace.late_step_seconds
        return Answer(f"{site.file}:{site.line}", f"{share:.0%} of a step is in {site.function}")
    return Answer("Not measured", "`sacred-guard run` shows the time of each line")


def what_grows(run: RunResult) -> Answer:
    blamed = [track for track in run.tracks if track.blamed]
    if blamed:
        weighed = max(blamed, key=lambda track: track.unit == "bytes")
        narrowest = max(blamed, key=lambda track: _KINDS.index(track.kind))
        whose = narrowest.title, weighed.scope
        if weighed.burst_s:
            gained = amount(weighed.per_second * weighed.burst_s, weighed.unit)
            return Answer(f"+{gained}", f"in the last {duration(weighed.burst_s)}", alarming=True)
        return Answer(growth(weighed), ", ".join(filter(None, whose)), alarming=True)
    if not (memory := job_memory(run)):
        return Answer("Not measured", "the data holds no memory readings")
    held = f"The job now holds {amount(memory.points[-1][1], 'bytes')}"
    if memory.per_second > 0:
        return Answer(growth(memory), held)
    return Answer("Memory is flat", held)


def what_to_do(run: RunResult) -> Answer:
    if not run.findings and run.savings:
        best = run.savings[0]
        return Answer(f"Make it {how_much_faster(best.speed_up)}", _first_sentence(best.advice))
    if not run.findings and has_died(run):
        return Answer("See why it ended", "no slowdown or growth led up to it")
    if not run.findings:
        return Answer("Nothing", "no change is called for")
    worst = run.findings[0]
    if worst.cause == "unexplained":
        headline = "Record more"
    elif share := _removable_share(worst):
        headline = f"Win back {_time_won(run, share)}"
    elif worst.evidence.get("kind") == "out_of_memory":
        headline = "Make it fit"
    else:
        headline = _GOALS.get(worst.symptom, "Remove the cause")
    return Answer(headline, _first_sentence(worst.advice))


def _first_sentence(text: str) -> str:
    return re.split(r"(?<=\.) (?=[A-Z])", text)[0]


def gain(run: RunResult, finding: Finding) -> str:
    """A sentence on what the fix would win back, where that is known."""
    if not (share := _removable_share(finding)):
        return ""
    left = f" of the {duration(run.remaining_s)} left" if run.remaining_s else ""
    won = _time_won(run, share) + left
    if not run.pace:
        return f"Removing this cost wins back {won}."
    step = run.pace.late_step_seconds
    then, now = duration(step * (1 - share)), duration(step)
    return f"Without this cost a step would take {then} instead of {now}, which wins back {won}."


def size_now(track: Track) -> str:
    """The size of a track, and whose it is: "holds 298 MB (summed over all 2)"."""
    scope = f" ({track.scope})" if track.scope else ""
    return f"holds {amount(track.points[-1][1], track.unit)}{scope}"


def trend(track: Track) -> str:
    if track.burst_s:
        return f"gained {_burst(track)}"
    return f"gains {rate(track.per_second, track.unit)}" if track.per_second > 0 else "not growing"


def growth(track: Track) -> str:
    if track.burst_s:
        return f"+{_burst(track)}"
    return f"+{rate(track.per_second, track.unit)}" if track.per_second > 0 else "flat"


def _burst(track: Track) -> str:
    gained = amount(track.per_second * track.burst_s, track.unit)
    return f"{gained} in the last {duration(track.burst_s)}"


def forecast_text(track: Track, forecast: Forecast) -> str:
    return f"reaches {amount(forecast.limit, track.unit)} {time_left(forecast)}"


def _removable_share(finding: Finding) -> float:
    if finding.cause == "unexplained":  # With no cause there is no fix to promise anything of.
        return 0
    # Sampling can put all of a step on one line, but no fix makes a step free.
    return min(finding.share_now or 0, 0.99)


def _time_won(run: RunResult, share: float) -> str:
    if run.remaining_s:
        return duration(share * run.remaining_s)
    return f"{duration(share * DAY_SECONDS)} a day"
