"""What `check` and `compare` print, and the page in a real browser."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from support import GUARD, ROOT, command, recorded, require
from support.recorded import SLOWING, STEADY, sacred_run, with_heartbeats

from sacred_guard import journal

SAMPLE = ROOT / "tests/formats/v1/heartbeat"
HOSTILE = "<img src=x onerror=alert(1)>[red]\x1b[2J"


def test_the_verdict_comes_first_then_evidence_then_advice(capsys):
    code, output, _ = command(capsys, "check", SAMPLE)
    assert code == 1 and output.startswith("Verdict: logging") and "█" in output
    assert 0 < output.index("Evidence") < output.index("What to do")


def test_json_follows_the_interface(capsys):
    report = json.loads(command(capsys, "check", SAMPLE, "--json")[1])
    (run,) = report["runs"]
    assert (report["schema"], run["path"], run["verdict"]) == (1, str(SAMPLE), "logging")
    assert list(run["findings"][0]) == [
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
    rows = output.splitlines()[1:]
    assert (code, len(rows)) == (1, 9) and rows[0].split()[:2] == ["unexplained", "sweep/6"]
    assert "sweep/3" in errors and files() == before


def test_compare_confirms_a_fix(capsys):
    sacred_run("before", with_heartbeats(1, 60), 60, interval=1)
    sacred_run("after", STEADY)
    code, output, _ = command(capsys, "compare", "before", "after")
    assert code == 0 and output.startswith("Fixed")
    code, output, _ = command(capsys, "compare", "after", "before", "--json")
    assert code == 1 and json.loads(output)["outcome"] == "worse"


def test_follow_goes_on_until_the_run_ends(spawn):
    *lines, end = next(SAMPLE.glob(journal.PATTERN)).read_bytes().splitlines(keepends=True)
    live = Path("journal-live.jsonl")
    live.write_bytes(b"".join(lines[:3]))
    process = spawn([*GUARD, "check", live, "--follow", "--interval=0.1"], stdout=subprocess.PIPE)
    assert b"too_short" in process.stdout.readline()
    live.write_bytes(b"".join([*lines, end]))
    assert b"Verdict: logging" in process.stdout.read() and process.wait() == 1


def hostile_run():
    text = next(SAMPLE.glob(journal.PATTERN)).read_text()
    Path("journal-a.jsonl").write_text(text.replace("metrics.json", json.dumps(HOSTILE)[1:-1]))
    return "journal-a.jsonl"


def test_names_stay_text_in_the_terminal(capsys):
    output = command(capsys, "check", hostile_run())[1]
    assert "[red]\\x1b[2J" in output and "\x1b" not in output


def test_the_page_opens_offline_and_names_stay_text(capsys):
    from playwright.sync_api import sync_playwright

    chromium = require(shutil.which("chromium") or shutil.which("google-chrome"), "Chromium")
    Path("progress.csv").write_text(recorded.as_csv(recorded.progress([5_000] + [200] * 60)))
    command(capsys, "check", hostile_run(), "progress.csv", "--html", "page.html")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(offline=True)
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(Path("page.html").absolute().as_uri())
        assert len(requests) == 1 and page.locator("img, script").count() == 0
        assert page.locator("#overview .verdict").all_inner_texts() == ["logging", "healthy"]
        assert "<img src=x" in page.locator("#run1 h2").first.inner_text()
        for title in ("Time for an update", "Memory", "Steps a second"):
            line = page.locator(f"svg[aria-label^='{title}'] polyline").first
            assert line.bounding_box()["width"] > 500
        assert page.locator("#run1 rect.beat").count() and page.locator("#run1 .parts .bar").count()
