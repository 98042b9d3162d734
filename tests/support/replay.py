"""Plays a finished timeline to the live verdict, as the monitor would have during the run."""

from sacred_guard.model import Window
from sacred_guard.monitor.live import LiveVerdict
from sacred_guard.monitor.sampling.rate import SamplingRate


def warnings_during(timeline):
    """Each warning, with the seconds since the start at which it was given."""
    live, attention, given = LiveVerdict(), SamplingRate(40), []
    live.add(timeline.process)
    records = [(window.end, window) for window in timeline.windows]
    records += [(snapshot.at, snapshot) for snapshot in timeline.snapshots]
    held = held_at_last_look = timeline.snapshots[0].rss_bytes if timeline.snapshots else 0
    for now, record in sorted(records, key=lambda entry: entry[0]):
        live.add(record)
        if not isinstance(record, Window):
            held = record.rss_bytes
            continue
        attention.note(record, something_grows=False)
        is_worsening = attention.is_worsening or held > held_at_last_look + 20e6
        if live.is_due(now, attention.is_amiss, is_worsening):
            held_at_last_look = held
            given += [(now, each) for each in live.look(now, None, sources=timeline.sources)]
    return given
