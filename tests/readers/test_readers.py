"""Runs that were never guarded, as their files tell them."""

import json
import os
from pathlib import Path

import pytest
from support import command, recorded, saved
from support.recorded import SLOWING, STEADY, sacred_run, with_heartbeats, write_events

import sacred_guard
from sacred_guard.readers.parsing import text

FAST_START = recorded.progress([5_000] + [200] * 60)
FALLING = recorded.progress([400 / (1 + row / 30) for row in range(60)])


def checked(path):
    (run,) = sacred_guard.check(path).runs
    return run


def kinds(run):
    return [note.kind for note in run.notes]


def test_the_heartbeat_is_blamed_when_pattern_and_size_fit():
    run = checked(sacred_run("1", with_heartbeats(1, 60), 60, interval=1))
    assert run.verdict == "logging" and "metrics.json" in run.findings[0].culprit


@pytest.mark.parametrize(
    ("gaps", "metrics", "interval"),
    [(with_heartbeats(1, 60), 1, 1), (with_heartbeats(1, 60), 60, 10), (SLOWING, 60, 1)],
    ids=["stalls too large", "stalls at other times", "no stalls"],
)
def test_the_heartbeat_is_not_blamed_otherwise(gaps, metrics, interval):
    run = checked(sacred_run("1", gaps, metrics, interval))
    assert run.verdict == "unexplained" and "sacred-guard run" in run.findings[0].advice


@pytest.mark.parametrize(
    ("gaps", "steps", "notes"),
    [
        (STEADY, None, []),
        ([*STEADY, 3_600, *STEADY[:200]], None, ["pause"]),
        (STEADY, [step % 700 for step in range(2_000)], ["restart"]),
    ],
)
def test_pauses_and_resets_are_not_slowdowns(gaps, steps, notes):
    run = checked(sacred_run("1", gaps, steps=steps))
    assert (run.verdict, kinds(run)) == ("healthy", notes)


def test_a_cut_metrics_file_is_salvaged_and_repaired(capsys):
    path = sacred_run("1", SLOWING, metrics=2) / "metrics.json"
    cut = path.read_bytes()[:-10_000]
    path.write_bytes(cut)
    run = checked("1")
    assert (run.verdict, kinds(run)) == ("unexplained", ["truncated"]) and path.read_bytes() == cut
    assert command(capsys, "repair", "1")[0] == 0
    whole, partial = saved("metrics.json", "1").values()
    assert len(whole["values"]) == 2_000 > len(partial["values"]) == len(partial["steps"]) > 1_000
    assert Path("1/guard/metrics.json.truncated").read_bytes() == cut


@pytest.mark.parametrize(("gaps", "verdict"), [(STEADY, "healthy"), (SLOWING, "unexplained")])
def test_event_files_are_read_to_the_last_point(gaps, verdict):
    write_events("events", gaps)
    run = checked("events")
    assert (run.verdict, run.pace.updates) == (verdict, 1_999)


def test_a_restart_and_a_torn_record_are_noted():
    write_events("events", STEADY[:500])
    write_events("events", STEADY[:500], start=900, first_step=450, suffix=".2")
    (path,) = Path("events").glob("*.2")
    path.write_bytes(path.read_bytes()[:-7])
    run = checked("events")
    assert (run.verdict, run.pace.updates) == ("healthy", 997)
    assert sorted(kinds(run)) == ["pause", "restart", "truncated"]


FORMATS = {
    "progress.csv": recorded.as_csv,
    "progress.json": recorded.as_json,
    "log.txt": recorded.as_tables,
    "mappo.log": recorded.as_mappo,
    "pymarl.log": recorded.as_pymarl,
}


@pytest.mark.parametrize("name", FORMATS)
def test_a_falling_printed_rate_is_told_from_a_real_slowdown(name):
    Path(name).write_text(FORMATS[name](FAST_START))
    run = checked(name)
    assert run.verdict == "healthy" and ("cumulative_rate" in kinds(run)) == (name != "pymarl.log")
    assert 1 / run.pace.late_step_seconds == pytest.approx(200, rel=0.03)
    Path(name).write_text(FORMATS[name](FALLING))
    assert checked(name).verdict == "unexplained"


@pytest.mark.parametrize(
    ("name", "resave"),
    [
        ("progress.csv", lambda text: "\ufeff" + text.replace("\n", "\r\n")),
        ("progress.csv", lambda text: text.replace(",", ";").replace(".", ",")),
        ("progress.csv", lambda text: "My run\n\n" + text.replace(",", "\t") + "\t\t\n"),
        ("progress.csv", lambda text: text.replace(",2048\n", ',"2,048"\n')),
        ("progress.json", lambda text: "\ufeff" + text.replace("\n", "\r")),
        ("log.txt", lambda text: text.replace("fps", "\x1b[1;32mfps\x1b[0m")),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_result(name, resave):
    folder = Path("é run: 1")
    folder.mkdir()
    Path(name).write_text(FORMATS[name](FALLING))
    (folder / name).write_bytes(resave(FORMATS[name](FALLING)).encode())
    assert checked(folder).findings == checked(name).findings != ()


def test_several_logs_of_one_run_are_one_run():
    write_events("run", [2_048 / 200] * 60)
    for name in ("progress.csv", "log.txt"):
        Path("run", name).write_text(FORMATS[name](FAST_START))
    assert kinds(checked("run")) == ["cumulative_rate"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("metrics.json", b"[" * 100_000, "nested"),
        ("metrics.json", b"[1]", "not a JSON object"),
        ("metrics.json", b"[]", "not a JSON object"),
        ("metrics.json", b"no JSON at all", "not valid JSON"),
        ("metrics.json", b'{"a": oops,\n"b": 1}', "not valid JSON"),
        ("metrics.json", b'{"a": {"steps": [1], "timestamps": ["noon"]}}', "not ISO dates"),
        ("events.out.tfevents.1", b"not an event file at all", "not a TensorBoard event file"),
        ("progress.csv", recorded.as_csv(FALLING).encode("utf-16"), "UTF-16"),
        ("progress.csv", recorded.as_csv([("2.05E+03", 1, 1)]).encode(), "line 2 has"),
        ("progress.csv", recorded.as_csv(FALLING[::-1]).encode(), "sorted"),
        ("journal-a.jsonl", b'{"record":"process","version":99}\n', "upgrade"),
        ("notes.txt", b"hello", "no progress lines"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_one_line_that_names_the_cause(capsys, name, content, message):
    Path(name).write_bytes(content)
    code, output, errors = command(capsys, "check", name)
    assert (code, output, errors.count("\n")) == (2, "", 1) and message in errors


def test_what_is_too_large_or_endless_is_refused_unread(capsys):
    os.mkfifo("pipe.log")
    Path("huge.log").touch()
    os.truncate("huge.log", text.MAX_FILE_BYTES + 1)
    assert "past the limit" in command(capsys, "check", "huge.log")[2]
    assert "regular file" in command(capsys, "check", "pipe.log")[2]
    assert "no such file" in command(capsys, "check", "missing")[2]


def test_a_pickle_in_a_run_is_only_data():
    path = sacred_run("1", STEADY) / "metrics.json"
    trap = json.dumps({"py/reduce": [{"py/function": "os.mkdir"}, {"py/tuple": ["sprung"]}]})
    path.write_text(path.read_text().replace('"values": [', f'"values": [{trap},', 1))
    assert "py/reduce" in path.read_text()
    assert checked("1").verdict == "healthy" and not Path("sprung").exists()


@pytest.mark.parametrize(
    "header",
    [
        "time/iterations,time/fps,time/time_elapsed,time/total_timesteps",
        "Iterations,FPS,Time Elapsed,Total Timesteps",
        "time_iterations,time_fps,time_time_elapsed,time_total_timesteps",
    ],
)
@pytest.mark.parametrize("slows", [True, False])
def test_the_clock_of_learn_in_a_loop_is_known_under_retyped_names(header, slows):
    seconds = [4.1 + slows * call / 20 for call in range(120)]
    rows = [f"1,{int(2048 / t)},{int(t)},{2048 * (n + 1)}" for n, t in enumerate(seconds)]
    Path("table.csv").write_text("\n".join([header, *rows]))
    (run,) = sacred_guard.check("table.csv").runs
    assert run.verdict == ("unexplained" if slows else "healthy")
    assert sum(window.seconds for window in run.timeline.windows) == pytest.approx(
        sum(seconds), rel=0.01
    )


@recorded.both_ways
def test_a_later_stage_under_another_tag_is_judged_too(slows):
    write_events("logs", STEADY * 3, tag="pretrain/loss")
    write_events("logs", SLOWING if slows else STEADY, start=310, suffix=".2", tag="tune/loss")
    (run,) = sacred_guard.check("logs").runs
    assert run.verdict == ("unexplained" if slows else "healthy")
    assert run.pace.counted == ("tune/loss" if slows else "pretrain/loss")
    assert run.timeline.windows[-1].end == pytest.approx(510 if slows else 410, abs=1)


@recorded.both_ways
def test_so_is_an_earlier_one(slows):
    write_events("logs", SLOWING if slows else STEADY, tag="pretrain/loss")
    write_events("logs", STEADY * 3, start=310, suffix=".2", tag="tune/loss")
    (run,) = sacred_guard.check("logs").runs
    assert run.verdict == ("unexplained" if slows else "healthy")
    assert run.pace.counted == ("pretrain/loss" if slows else "tune/loss")
    assert not slows or 0 <= run.findings[0].evidence["onset_s"] < 30


@recorded.both_ways
@pytest.mark.parametrize("order", [1, -1])
def test_so_is_one_of_a_sacred_run_wherever_its_metric_is_in_the_file(slows, order):
    folder = sacred_run("runs/1", STEADY * 3 + (SLOWING if slows else STEADY))
    (whole,) = saved("metrics.json").values()
    stages = [
        (name, {column: points[part] for column, points in whole.items()})
        for name, part in (("pretrain", slice(6_000)), ("tune", slice(6_000, None)))
    ]
    (folder / "metrics.json").write_text(json.dumps(dict(stages[::order])))
    (run,) = sacred_guard.check(folder).runs
    assert run.verdict == ("unexplained" if slows else "healthy")


def test_every_stage_of_a_sacred_run_is_read():
    folder = sacred_run("runs/1", STEADY * 3)
    (whole,) = saved("metrics.json").values()
    stages = {
        name: {column: points[start : start + 2_000] for column, points in whole.items()}
        for name, start in (("pretrain", 0), ("tune", 2_000), ("distil", 4_000))
    }
    (folder / "metrics.json").write_text(json.dumps(stages))
    windows = recorded.timeline_at(folder).windows
    assert {window.axis for window in windows} == {"", "tune", "distil"}


def test_a_short_test_after_training_does_not_decide_the_verdict():
    write_events("logs", STEADY * 3)
    write_events("logs", SLOWING[::20], start=310, suffix=".2", tag="test/loss")
    assert sacred_guard.check("logs").runs[0].verdict == "healthy"
