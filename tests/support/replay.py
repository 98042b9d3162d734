"""Plays a finished timeline to the live verdict, as a reporter would have during the run."""

import dataclasses

from sacred_guard.api.judging import judge
from sacred_guard.live.verdict import LiveVerdict
from sacred_guard.monitor.reporter_link import ConcernMeter
from sacred_guard.monitor.sampling.rate import SamplingRate


def warnings_during(timeline):
    """Each warning, with the seconds since the start at which it was given."""
    live, rate, concern, given = LiveVerdict(), SamplingRate(40), ConcernMeter(), []
    waiting, snapshots = list(timeline.snapshots)[::-1], []
    for count, window in enumerate(timeline.windows, 1):
        now = window.end
        while waiting and waiting[-1].at <= now:
            snapshots.append(waiting.pop())
        rate.note(window, something_grows=False)
        if live.is_due(now, concern.read(rate, snapshots[-1] if snapshots else None)):
            concern.note_judged()
            so_far = dataclasses.replace(
                timeline, windows=timeline.windows[:count], snapshots=snapshots, finished=False
            )
            report = judge("", [so_far])
            given += [(now, each) for each in live.note_look(now, report.verdict, report.findings)]
    return given
