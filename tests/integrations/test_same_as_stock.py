"""Whatever a run logs, its files end as stock Sacred's do."""

import copy
import json
import random
import tempfile
from pathlib import Path

import numpy as np
import pytest
import sacred.serializer
from hypothesis import given, settings
from hypothesis import strategies as st
from sacred.observers import FileStorageObserver, RunObserver
from sacred.utils import apply_backspaces_and_linefeeds
from support import beat, run_experiment, run_guarded, saved, values_of

from sacred_guard.runtime.settings import Settings
from sacred_guard.storage.changes import pieces, stock_json
from sacred_guard.storage.changes.info import InfoTracker

plain = st.one_of(st.floats(), st.integers(), st.text(max_size=3), st.none(), st.booleans())
keys = st.sampled_from(["a", "b", "é/c"])
info_edits = st.one_of(
    st.tuples(
        st.just("set"), keys, st.recursive(plain, lambda x: st.dictionaries(keys, x), max_leaves=3)
    ),
    st.tuples(st.just("extend"), keys, st.sampled_from([1, 30, 300])),
    st.tuples(st.just("change"), keys, st.integers(0, 1000)),
    st.tuples(st.just("shorten"), keys, st.integers(0, 400)),
    st.tuples(st.just("delete"), keys, st.none()),
)
actions = st.one_of(
    st.tuples(st.just("log"), keys, st.tuples(plain, st.none() | st.integers(0, 99))),
    st.tuples(st.just("print"), st.none(), st.text("ab✓\r\b\n", max_size=12)),
    st.tuples(st.just("beat"), st.none(), st.none()),
    info_edits,
)


def edit_info(info, action, key, argument):
    is_list = not isinstance(info.get(key), (dict, str, int, float, type(None)))
    if action == "set":
        info[key] = copy.deepcopy(argument)
    elif action == "delete":
        info.pop(key, None)
    elif action == "extend":
        info[key] = info[key] if is_list else []
        info[key].extend(range(len(info[key]), len(info[key]) + argument))
    elif action == "change" and is_list and len(info[key]):
        info[key][argument % len(info[key])] = "changed"
    elif action == "shorten" and is_list:
        del info[key][argument:]


def as_text(value):
    return json.dumps(value, sort_keys=True)  # So that NaN equals itself.


@settings(max_examples=60)
@given(st.lists(actions, min_size=5, max_size=40), st.integers(1, 9), st.booleans(), st.booleans())
def test_any_sequence_ends_as_an_unbounded_reference(sequence, cap, filtered, cap_info):
    points, info, text = {}, {}, []

    def body(run):
        for action, key, argument in sequence:
            if action == "log":
                run.log_scalar(key, *argument)
                series = points.setdefault(key, {"steps": [], "values": []})
                following = series["steps"][-1] + 1 if series["steps"] else 0
                series["steps"].append(following if argument[1] is None else argument[1])
                series["values"].append(argument[0])
            elif action == "print":
                print(argument, end="")
                text.append(argument)
            elif action == "beat":
                beat(run)
            else:
                edit_info(run.info, action, key, argument)
                edit_info(info, action, key, argument)

    caps = dict.fromkeys(["pending_points", "output_tail_chars", "history_items"], cap)
    text_filter = apply_backspaces_and_linefeeds if filtered else None
    folder = Path(tempfile.mkdtemp(dir="."), "1")
    run_guarded(
        body, settings=caps | {"cap_info": cap_info}, folder=folder.parent, text_filter=text_filter
    )
    metrics = saved("metrics.json", folder)
    for series in metrics.values():
        assert len(series.pop("timestamps")) == len(series["steps"])
    assert as_text(metrics) == as_text(points)
    assert saved("cout.txt", folder) == (text_filter or str)("".join(text))
    has_info = (folder / "info.json").exists()
    if info:  # Sacred leaves the file as it was once info is empty.
        assert has_info and as_text(saved("info.json", folder)) == as_text(info)


@settings(max_examples=150)
@given(st.lists(st.lists(info_edits, max_size=4), max_size=12))
def test_the_info_log_is_current_after_each_beat(beats):
    info, tracker = {}, InfoTracker(Settings())
    with tempfile.TemporaryFile() as log:
        log.write(pieces.HEADER)
        for edits in beats:
            for edit in edits:
                edit_info(info, *edit)
            log.seek(0, 2)
            log.write(pieces.encode(list(tracker.changes(info, float("inf")))))
            document = b"".join(pieces.render(log, pieces.scan(log)))
            assert as_text(json.loads(document)) == as_text(info)


def odd_run(run):
    alias = run.info["alias"] = run.info["again"] = []
    for turn in range(3):
        for value in (-0.0, 2**70, True, None, "text", float("nan"), np.float32(0.1), [turn]):
            run.log_scalar('é/名 "x".y', value)
        run.log_scalar("noise", random.random() + np.random.rand(), turn * 1.5)
        alias.append(np.float64(turn))
        alias[0] = turn
        run.info["nested"] = {"pair": (turn, "b"), "array": np.arange(3), 3: {1, 2}}
        print(f"naïve {turn}\rredrawn ✓\nab\bc")
        beat(run)
    Path("model.txt").write_text("weights")
    run.add_artifact("model.txt")
    return [random.random(), np.random.rand()]


def contents(folder):
    found = {
        path.name: saved(path.name, folder) for path in Path(folder).iterdir() if path.is_file()
    }
    for series in found["metrics.json"].values():
        series["timestamps"] = len(series["timestamps"])
    for moving in ("start_time", "stop_time", "heartbeat"):
        assert found["run.json"].pop(moving)
    return as_text(found)


@pytest.mark.parametrize("watch_only", [False, True])
def test_odd_values_end_as_in_stock_sacred(watch_only):
    options = {"text_filter": apply_backspaces_and_linefeeds}
    run_experiment(odd_run, FileStorageObserver("stock"), **options)
    run_guarded(odd_run, settings={"watch_only": watch_only}, **options)
    assert contents("runs/1") == contents("stock/1")


@given(st.floats(width=32) | st.integers(-(2**31), 2**31 - 1), st.booleans())
def test_numpy_scalars_are_encoded_as_jsonpickle_does(number, wide):
    kinds = (np.float32, np.float64) if isinstance(number, float) else (np.int32, np.int64)
    value = kinds[wide](number)
    assert as_text(json.loads(stock_json.piece(value))) == as_text(sacred.serializer.flatten(value))


@pytest.mark.parametrize(
    ("text_filter", "expected"),
    [
        (str.upper, "".join(f"LINE {n}\n" for n in range(40))),
        (lambda text: text[-16:], "line 38\nline 39\n"),
        (lambda text: "turned off", "turned off"),
    ],
)
def test_the_users_own_filter_gives_what_it_would_on_the_whole_text(text_filter, expected):
    def body(run):
        for number in range(40):
            print("line", end=" ")
            beat(run)
            print(number)

    run_guarded(body, text_filter=text_filter, settings={"output_tail_chars": 100})
    assert saved("cout.txt") == expected


class Recorder(RunObserver):
    def __init__(self):
        self.values, self.output, self.info = [], None, None

    def log_metrics(self, metrics_by_name, info):
        self.values += metrics_by_name.get("loss", {}).get("values", [])

    def heartbeat_event(self, info, captured_out, beat_time, result):
        self.output, self.info = captured_out, dict(info)


def test_the_users_own_observer_gets_everything():
    def body(run):
        for step in range(1000):
            run.log_scalar("loss", step)
            print(step)
        run.info["done"] = True

    theirs = Recorder()
    run_guarded(body, theirs, settings={"pending_points": 50, "output_tail_chars": 10})
    assert theirs.values == values_of("loss") == list(range(1000))
    assert (theirs.output, theirs.info) == (saved("cout.txt"), {"done": True})


def test_a_program_can_take_the_waiting_points_as_in_stock_sacred():
    def body(run):
        for step in range(3):
            run.log_scalar("loss", step / 2, step)
        first, second = (run._metrics.get_last_metrics() for _ in range(2))
        return [(entry.name, entry.step, entry.value) for entry in first], second

    assert run_guarded(body).result == run_experiment(body).result
