"""Files that are read a block at a time give the same whatever the blocks' size."""

import json
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import command, saved
from support.recorded import SLOWING, sacred_run, timeline_at
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboardX import SummaryWriter
from tensorboardX.proto.summary_pb2 import Summary

import sacred_guard
from sacred_guard.api.repairing import repair
from sacred_guard.readers.parsing import event_records, json_stream, text

AWKWARD = st.text('a,]"[\\{} é', max_size=6)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | AWKWARD,
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(AWKWARD, inner, max_size=3),
    max_leaves=20,
)


@settings(max_examples=60)
@given(st.dictionaries(AWKWARD, VALUES), st.sampled_from([None, 2]), st.integers(1, 200))
def test_any_json_is_read_as_python_reads_it(content, indent, block):
    Path("any.json").write_text(json.dumps(content, indent=indent))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK_CHARS", block)
        read, was_cut = json_stream.read_json(Path("any.json"))
    assert (json.dumps(read), was_cut) == (json.dumps(content), False)


@pytest.mark.parametrize("filler", ["", "\0" * 100])
def test_json_cut_at_any_byte_keeps_only_what_it_held(filler):
    values = [0.5, "x,}é", None, -1.5e-7, float("-inf"), {"a": [1]}]
    whole = {'a"]': {"steps": [10, 200, 3000], "values": values}, "b": {"steps": [1]}}
    written = json.dumps(whole, indent=2)
    for length in range(len(written)):
        Path("cut.json").write_text(written[:length] + filler)
        content, was_cut = json_stream.read_json(Path("cut.json"))
        assert was_cut
        for name, series in content.items():
            assert all(whole[name][c][: len(points)] == points for c, points in series.items())


def test_a_repair_keeps_nan_and_infinity_and_stock_layout():
    path = sacred_run("1", SLOWING, metrics=2) / "metrics.json"
    diverged = path.read_text().replace("      0.5,\n      0.5,", "      NaN,\n      -Infinity,")
    path.write_text(diverged[:-1_000])
    repair(Path("1"))
    restored = saved("metrics.json", "1")
    assert path.read_text() == json.dumps(restored, indent=2)
    assert json.dumps(restored["metric0"]) == json.dumps(json.loads(diverged)["metric0"])


@pytest.mark.parametrize("work", [timeline_at, repair])
def test_memory_does_not_grow_with_the_file(monkeypatch, work):
    monkeypatch.setattr(text, "BLOCK_CHARS", 1 << 12)
    peaks = []
    for metrics in (2, 2, 8):  # The first round pays for the imports.
        path = sacred_run(str(len(peaks)), SLOWING[:1_000], metrics) / "metrics.json"
        path.write_bytes(path.read_bytes()[:-99])
        tracemalloc.start()
        work(path.parent)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]


def test_a_very_long_metric_is_thinned_and_keeps_its_pace(monkeypatch):
    whole = timeline_at(sacred_run("1", SLOWING))
    monkeypatch.setattr("sacred_guard.readers.timing.sacred_run._MAX_POINTS", 300)
    monkeypatch.setattr(text, "BLOCK_CHARS", 1_000)
    thinned = timeline_at("1")
    for field in ("updates", "steps", "seconds"):
        totals = [sum(getattr(s, field) for s in each.windows) for each in (whole, thinned)]
        assert totals[1] == pytest.approx(totals[0], rel=0.01)
    assert len(thinned.windows) < 300 < len(whole.windows)


@pytest.mark.parametrize("name", ["check", "repair"])
def test_running_out_of_memory_is_named(capsys, monkeypatch, name):
    def exhausted(*_):
        raise MemoryError

    sacred_run("1", SLOWING)
    monkeypatch.setattr(json_stream, "_decode", exhausted)
    code, _, errors = command(capsys, name, "1")
    assert code == 2 and "memory ran out" in errors


@pytest.fixture
def events():
    """Scalars, texts, histograms and several values in one event, at steps of every length."""
    with SummaryWriter("events") as writer:
        for number, step in enumerate([0, 1, 127, 128, -5, 2**40, *range(200)]):
            writer.add_scalar(f"a/rather/long/tag/é{number % 3}", number, step, 1.7e9 + number)
            if number % 50 == 0:
                writer.add_text("notes", "x" * 3_000, step)
                writer.add_histogram("weights", np.arange(9), step)
                values = [Summary.Value(tag=tag, simple_value=9) for tag in ("b", "", "b")]
                writer.file_writer.add_summary(Summary(value=values), step)
    return next(Path("events").glob("*tfevents*"))


def points_in(file):
    return sorted((each.tag, *point) for each in file for point in zip(each.times, each.steps))


@pytest.mark.parametrize("block", [7, 500, 1 << 20])
def test_events_are_read_as_tensorboard_reads_them(monkeypatch, events, block):
    monkeypatch.setattr(event_records, "_BLOCK_BYTES", block)
    theirs = [
        (value.tag, event.wall_time, event.step)
        for event in LegacyEventFileLoader(str(events)).Load()
        for value in event.summary.value
    ]
    file = event_records.EventFile(events)
    assert (points_in(file), file.damaged, file.torn) == (sorted(theirs), 0, False)


def test_a_flipped_bit_anywhere_is_noticed_and_invents_no_point(events):
    whole = events.read_bytes()
    sound = set(points_in(event_records.EventFile(events)))
    start = 16 + struct.unpack_from("<Q", whole)[0]
    for at in [*range(start, start + 70), *range(len(whole) - 70, len(whole))]:
        events.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        file = event_records.EventFile(events)
        assert set(points_in(file)) < sound and (file.damaged == 1) != file.torn


def test_hyperparameters_in_events_are_the_runs_settings():
    with SummaryWriter("run") as writer:
        writer.add_scalar("loss", 1, 1)
        writer.add_hparams({"rate": 0.25, "model": "wide", "clip": True}, {"score": 1})
    (run,) = sacred_guard.check("run").runs
    assert run.timeline.config == {"rate": 0.25, "model": "wide", "clip": True}
