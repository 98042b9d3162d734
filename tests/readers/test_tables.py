"""CSV and JSON Lines files with a step and a time, under the names that people give them."""

import datetime
import json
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


def test_a_column_called_time_says_how_it_was_taken():
    def noisy(now, took):
        return round(took * (1 + 0.02 * (-1) ** int(now)), 3)

    Path("log.csv").write_text(as_csv(rows(True, "time", noisy)))
    (note,) = assert_judged("log.csv", True).notes
    assert note.kind == "ambiguous_input" and "each row's own time" in note.summary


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
