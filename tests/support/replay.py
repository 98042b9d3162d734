"""Plays a finished timeline to the live verdict, as the monitor would have during the run."""

from sacred_guard.model import Sample
from sacred_guard.monitor.attention import Attention
from sacred_guard.monitor.live import LiveVerdict


def warnings_during(timeline):
    """Each warning, with the seconds since the start at which it was given."""
    live, attention, given = LiveVerdict(), Attention(40), []
    live.add(timeline.process)
    records = [(sample.end, sample) for sample in timeline.samples]
    records += [(reading.at, reading) for reading in timeline.readings]
    held = held_at_last_look = timeline.readings[0].rss_bytes if timeline.readings else 0
    for now, record in sorted(records, key=lambda entry: entry[0]):
        live.add(record)
        if not isinstance(record, Sample):
            held = record.rss_bytes
            continue
        attention.note(record, something_grows=False)
        is_worsening = attention.is_worsening or held > held_at_last_look + 20e6
        if live.is_due(now, attention.is_amiss, is_worsening):
            held_at_last_look = held
            given += [(now, each) for each in live.look(now, None, sources=timeline.sources)]
    return given
