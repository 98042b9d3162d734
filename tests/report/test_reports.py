"""What `check` and `compare` print."""

import contextlib
import io
import json
import os
import pty
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from support import GUARD, ROOT, command
from support.recorded import SLOWING, STEADY, sacred_run, with_heartbeats
from support.reports import HOUR, hostile, report_of, sweep, week

from sacred_guard import journal
from sacred_guard.model import Unreadable
from sacred_guard.report.views import as_json, brief, flames, html, pacing, terminal
from sacred_guard.report.views.screen import Console

STORED = ROOT / "tests/formats/v1/heartbeat"


def test_the_verdict_comes_first_then_evidence_then_advice(capsys):
    code, output, _ = command(capsys, "check", STORED)
    assert code == 1 and output.startswith("Verdict: logging") and "█" in output
    assert 0 < output.index("When") < output.index("What to do")


def test_json_follows_the_interface(capsys):
    report = json.loads(command(capsys, "check", STORED, "--json")[1])
    (run,) = report["runs"]
    assert (report["schema"], run["path"], run["verdict"]) == (1, str(STORED), "logging")
    assert list(run["findings"][0])[:6] == [
        "symptom",
        "cause",
        "culprit",
        "summary",
        "advice",
        "evidence",
    ]


@pytest.mark.parametrize(
    ("names", "code"),
    [("short", 3), ("short well", 0), ("short well missing", 2), ("well missing sick", 1)],
)
def test_exit_codes_over_several_runs(capsys, names, code):
    for name, gaps in {"short": STEADY[:5], "well": STEADY, "sick": SLOWING}.items():
        sacred_run(name, gaps)
    assert command(capsys, "check", *names.split())[0] == code


def test_a_sweep_is_worst_first_outlasts_a_bad_run_and_is_left_unchanged(capsys):
    def files():
        return {path: path.stat().st_mtime_ns for path in Path("sweep").rglob("*")}

    for number in range(10):
        sacred_run(f"sweep/{number}", SLOWING if number == 6 else STEADY[:300])
    Path("sweep/3/metrics.json").write_text("[]")
    before = files()
    code, output, errors = command(capsys, "check", "sweep", "--jobs", 2)
    rows = [line for line in output.splitlines() if "sweep/" in line]
    assert (code, len(rows)) == (1, 9) and rows[0].split()[:2] == ["unexplained", "sweep/6"]
    assert "sweep/3" in errors and files() == before


def test_compare_confirms_a_fix(capsys):
    sacred_run("before", with_heartbeats(1, 60), 60, interval=1)
    sacred_run("after", STEADY)
    code, output, _ = command(capsys, "compare", "before", "after", "--html", "page.html")
    assert code == 0 and output.startswith("Fixed") and "<h1>Fixed" in Path("page.html").read_text()
    code, output, _ = command(capsys, "compare", "after", "before", "--json")
    assert code == 1 and json.loads(output)["outcome"] == "worse"


def test_compare_fails_a_slower_run_unless_it_is_tolerated(capsys):
    sacred_run("before", STEADY)
    sacred_run("after", [2 * seconds for seconds in STEADY])
    code, output, _ = command(capsys, "compare", "before", "after", "--json")
    least, most = json.loads(output)["speed_up_range"]
    assert code == 1 and json.loads(output)["outcome"] == "slower" and least < 0.5 < most
    assert command(capsys, "compare", "before", "after", "--tolerance", "150%")[0] == 0
    assert command(capsys, "compare", "before", "after", "--tolerance", "much")[0] == 2


def test_follow_goes_on_until_the_run_ends(spawn):
    *lines, end = next(STORED.glob(journal.PATTERN)).read_bytes().splitlines(keepends=True)
    live = Path("journal-live.jsonl")
    live.write_bytes(b"".join(lines[:3]))
    process = spawn([*GUARD, "check", live, "--follow", "--interval=0.1"], stdout=subprocess.PIPE)
    assert b"too_short" in process.stdout.readline()
    live.write_bytes(b"".join([*lines, end]))
    assert b"Verdict: logging" in process.stdout.read() and process.wait() == 1


def test_follow_draws_over_one_screen_on_a_terminal(spawn):
    *lines, end = next(STORED.glob(journal.PATTERN)).read_bytes().splitlines(keepends=True)
    live = Path("journal-live.jsonl")
    live.write_bytes(b"".join(lines[:3]))
    outer, inner = pty.openpty()
    words, shown = [*GUARD, "check", live, "--follow", "--interval=0.05"], b""
    process = spawn(words, stdout=inner, env=os.environ | {"TERM": "xterm"})
    while shown.count(b"Following") < 2:
        shown += os.read(outer, 1 << 16)
    live.write_bytes(b"".join([*lines, end]))
    while b"logging" not in shown.partition(b"\x1b[?1049l")[2]:  # It has left that screen.
        shown += os.read(outer, 1 << 16)
    os.close(inner)
    with contextlib.suppress(OSError):
        while os.read(outer, 1 << 16):
            pass
    os.close(outer)
    assert process.wait() == 1 and shown.count(b"\x1b[?1049h") == 1


def test_a_sick_run_is_answered_in_one_screen_with_its_source_line():
    screen = on_terminal(report_of(week()), width=80)
    assert len(screen) <= 30 and max(map(len, screen)) <= 80
    text = " ".join(" ".join(screen).split())
    for answer in (
        "When After 38 h; 47 h lost so far",
        "Where replay.py:41 ranked = sorted(self.items",
        "reaches 54 GB in about 3 days (2 days 10 h to 4 days)",
        "would take 80 ms instead of 200 ms, which wins back 14 h a day",
    ):
        assert answer in text


def test_the_time_won_back_is_of_what_is_left_where_that_is_known():
    assert "wins back 6 h of the 10 h left" in str(replace(week(), remaining_s=10 * HOUR))


def test_a_healthy_run_lists_its_time_by_line():
    where = str(week(slowing=False, leaking=False)).partition("Where")[2].splitlines()
    assert "agent.py:63" in where[0] and "loss.backward()" in where[0]
    assert where[1].split()[:2] == ["32%", "collect"]


def test_costs_seen_only_late_are_not_set_against_nothing():
    run = week()
    attached = replace(run.pace, early_sites={}, early_parts={"not measured": 80})
    assert "+120 ms" in str(run) and "+125 ms" not in str(replace(run, pace=attached))


def test_a_flame_graph_accounts_for_time_outside_the_users_lines():
    pace = week().pace
    waiting = replace(pace, late_sites=pace.early_sites)
    tops = [box for box in flames.graphs(waiting, {}, compared=True)["late"] if box.depth == 0]
    assert [(box.call.label, box.width) for box in tops] == [
        ("train", pytest.approx(0.4)),
        ("not in your lines", pytest.approx(0.6)),
    ]


def test_costs_are_for_a_step_however_many_an_update_has():
    run = week()
    longer = replace(run.pace, early_step_seconds=0.008, late_step_seconds=0.02)
    line = as_json.run_data(replace(run, pace=longer))["pace"]["lines"][0]
    assert (line["line"], line["early_step_ms"], line["late_step_ms"]) == (41, 0.5, 12.5)


def test_names_stay_text_in_the_terminal():
    run = hostile(week())
    for report in report_of(run), report_of(run, run):
        for output in str(report), brief.brief(report):
            assert "[red]\\x1b[2J" in output and "\x1b" not in output


def test_the_closing_lines_are_few_and_say_what_to_do():
    lines = brief.brief(report_of(week())).splitlines()
    assert len(lines) == 7 and lines[0].startswith("Verdict: other") and "heap" in lines[3]
    assert len(brief.brief(sweep(40)).splitlines()) <= 1 + 3 * len(lines)


def test_thinning_keeps_every_step_and_reaches_across_no_pause():
    pace = week().pace
    blocks = pacing.blocks(pace, 7)
    assert sum(block.steps for block in blocks) == pytest.approx(pace.updates)
    assert len(blocks) == 8 and not any(each.start < 102 * HOUR < each.end for each in blocks)


def test_a_report_has_a_short_repr():
    assert repr(sweep(8)) == "<Report of 8 runs: other>"
    assert len(repr(week())) < 100


def test_what_was_left_out_is_listed():
    skipped = tuple(Unreadable(f"notes{number}.txt", "no steps") for number in range(5))
    report = replace(sweep(2), skipped=skipped, unreadable=(Unreadable("runs/3", "damaged"),))
    for view in str(report), html.render(report):
        assert "notes0.txt: no steps" in view and "runs/3: damaged" in view
    assert "and 2 more" in str(report)


def test_a_week_of_windows_and_a_sweep_of_any_size_stay_under_2_mb():
    assert len(html.render(report_of(week(windows=10_000))).encode()) < 2e6
    page = html.render(sweep(150))
    assert len(page.encode()) < 2e6 and "sweep/149" in page and "have pages of their own" in page


def on_terminal(report, width):
    file = io.StringIO()
    terminal.show(report, Console(file, width, is_terminal=True))
    return file.getvalue().splitlines()


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("model", "numpy sacred_guard.model.conclusions sacred_guard.model.results"),
        ("api.judging report.views.brief", "jinja2"),
    ],
)
def test_what_every_run_loads_leaves_out_what_it_does_not_need(modules, unwanted):
    imports = "".join(f"import sacred_guard.{name}; " for name in modules.split())
    code = f"{imports}import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not set(unwanted.split()) & set(loaded)
