"""CSV and JSON Lines files with a step and a time, under the names that people give them."""

import datetime
import json
import random
from pathlib import Path

import pytest
from support.recorded import Clock, assert_judged, assert_paced, both_ways, timeline_at

import sacred_guard

START = Clock().now
TIMES = {
    "timestamp": lambda now, took: now,
    "Wall time": lambda now, took: round(now, 3),
    "time": lambda now, took: round(now - START, 2),
    "ts": lambda now, took: int(now * 1000),
    "time/elapsed": lambda now, took: int(now - START),
    "Elapsed (min)": lambda now, took: round((now - START) / 60, 4),
    "elapsed_time": lambda now, took: str(datetime.timedelta(seconds=int(now - START))),
    "datetime": lambda now, took: datetime.datetime.fromtimestamp(now).isoformat(),
    "step_time": lambda now, took: round(took, 4),
    "duration_ms": lambda now, took: round(took * 1000),
}


def rows(slows, name, time=None, step="step"):
    clock, before = Clock(), START
    for number in clock.steps(slows, 400, 5):
        value = (time or TIMES[name])(clock.now, clock.now - before)
        yield {"loss": 0.25, step: number * 10, "steps_per_second": 2, name: value, "data_time": 1}
        before = clock.now


def as_csv(records):
    records = list(records)
    return "".join(
        ",".join(map(str, row)) + "\n" for row in [records[0], *map(dict.values, records)]
    )


def as_json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def as_json_array(records):
    return json.dumps(list(records), indent=1)


@both_ways
@pytest.mark.parametrize("name", TIMES)
def test_any_column_of_times_gives_the_pace(slows, name):
    Path("history.txt").write_text(as_csv(rows(slows, name, step="train/global_step")))
    # The time of one step, logged every ten steps, stands for all ten.
    timeline = assert_paced(timeline_at("history.txt"), slows, 5 if name == "step_time" else 0.5)
    assert (timeline.counted, timeline.notes) == ("train/global_step", ())


@pytest.mark.parametrize("layout", [as_json_lines, as_json_array])
@pytest.mark.parametrize("name", ["timestamp", "datetime"])
def test_json_gives_what_csv_gives(layout, name):
    Path("log.csv").write_text(as_csv(rows(True, name)))
    Path("log.json").write_text(layout(rows(True, name)))
    assert timeline_at("log.json").windows == timeline_at("log.csv").windows


def test_a_line_that_is_no_json_is_left_out_and_named():
    Path("log.jsonl").write_text(as_json_lines(rows(False, "time")).replace(": 50,", ": 50,,"))
    (note,) = assert_judged("log.jsonl", False).notes
    assert "Line 6 of log.jsonl" in note.summary


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "sep=;\n" + text.replace(",", ";").replace(".", ","),
        lambda text: "My run\n\n" + text.replace(",", "\t").upper() + "\t\t\n",
        lambda text: text.replace(",", " , ") + "Total,99999,1,99999,1\n",
        lambda text: text.replace(",1230,", ',"1,230",').replace("\n0.25,50,", "\n\n0.25,50,"),
        lambda text: "\n".join([text.split("\n")[0], *text.split("\n")[:0:-1]]),
        lambda text: text + "0.25,4",
    ],
    ids=["Windows", "decimal commas", "title", "total", "thousands", "newest first", "torn"],
)
@pytest.mark.parametrize("name", ["time", "timestamp"])
def test_a_table_as_people_save_it_gives_the_same_timeline(resave, name):
    clean = as_csv(rows(True, name))
    Path("clean.csv").write_text(clean)
    Path("saved.csv").write_bytes(resave(clean).encode())
    assert timeline_at("saved.csv") == timeline_at("clean.csv")


def timed_rows(slows, unit=1, **clues):
    """A row for every ten steps, with the time of one step, times `unit`, in a column "time"."""
    rng = random.Random(0)
    took = [0.5 * (1 + slows * n / 200) * rng.uniform(0.98, 1.02) for n in range(400)]
    for n, seconds in enumerate(took):
        others = {name: clue(10 * sum(took[n + 1 :])) for name, clue in clues.items()}
        yield {"iter": 10 * n + 10, "time": round(seconds * unit, 4), **others}


@both_ways
@pytest.mark.parametrize(
    ("unit", "clues"),
    [
        (1, {"eta_seconds": round}),
        (10, {"eta_seconds": round}),
        (10, {"eta": lambda left: str(datetime.timedelta(seconds=int(left))), "data_time": float}),
        (1, {"data_time": lambda left: 0.01}),
    ],
)
def test_other_columns_tell_a_steps_time_from_a_rows(slows, unit, clues):
    Path("log.json").write_text(as_json_lines(timed_rows(slows, unit, **clues)))
    assert assert_judged("log.json", slows).notes == ()


def test_a_time_with_two_readings_is_refused_until_it_is_named():
    table = as_csv(timed_rows(False))
    Path("log.csv").write_text(table)
    with pytest.raises(sacred_guard.InputError, match=r"one step.*33 min.*10 steps.*step_time"):
        sacred_guard.check("log.csv")
    for name, seconds in ("step_time", 0.5), ("duration", 0.05):
        Path("log.csv").write_text(table.replace("time", name))
        assert_judged("log.csv", False, seconds)


@both_ways
@pytest.mark.parametrize("rows_an_epoch", [2, 3, 50])
@pytest.mark.parametrize("name", ["time", "elapsed"])
def test_an_elapsed_time_that_starts_again_in_each_epoch(slows, rows_an_epoch, name):
    clock, records = Clock(0), []
    for n in clock.steps(slows, 300, 5):
        epoch, row = divmod(n, rows_an_epoch)
        records.append({"epoch": epoch, "batch": 10 * row + 10, name: round(clock.now, 2)})
        clock.now *= row + 1 < rows_an_epoch
    Path("log.csv").write_text(as_csv(records))
    timeline = assert_judged("log.csv", slows)
    assert (sum(window.steps for window in timeline.windows), timeline.notes) == (2_990, ())


def test_rows_of_validation_are_not_training():
    records = [{**row, "mode": "train"} for row in timed_rows(False, data_time=lambda left: 0.01)]
    tests = [{"iter": 4_000 + 10 * n, "time": 3 + n % 2, "mode": "val"} for n in range(200)]
    Path("log.json").write_text(as_json_lines(records + tests))
    assert_judged("log.json", False)


def test_two_clocks_that_disagree_are_named():
    records = [{**row, "runtime": row["step"] / 10} for row in rows(False, "timestamp")]
    Path("log.csv").write_text(as_csv(records))
    (note,) = assert_judged("log.csv", False).notes
    assert "'timestamp' were used" in note.summary and "'runtime'" in note.summary


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("step;elapsed\n1;1,250\n2;2,500\n3;3,750\n", "line 2 has '1,250'.*decimals or thousands"),
        ("step,elapsed\n1,5\n2,1o\n3,15\n", "line 3 has '1o' for elapsed"),
        ("step,timestamp\n1,1.71E+09\n2,1.71E+09\n3,1.71E+09\n", "lost digits"),
        ("step,time\n1,10:15\n2,10:45\n3,11:20\n", "hours or minutes"),
        ("step,elapsed\n" + "".join(f"{n % 2},{n}\n" for n in range(40)), "do not rise"),
        ("step,time\n" + "".join(f"{n},{500 + n}\n" for n in range(40)), "a clock.*own time"),
        ("step,elapsed\n1,0\n2,0\n3,0\n", "never change"),
    ],
)
def test_what_cannot_be_read_safely_is_named(content, message):
    Path("log.csv").write_text(content)
    with pytest.raises(sacred_guard.InputError, match=message):
        sacred_guard.check("log.csv")


@both_ways
def test_a_trainer_state_with_the_time_of_each_entry(slows):
    history = list(rows(slows, "train_runtime", TIMES["time"]))
    state = {"log_history": history, "max_steps": 5_000}
    Path("trainer_state.json").write_text(json.dumps(state, indent=2))
    assert assert_judged("trainer_state.json", slows).steps_left == 1_010
