"""Which files are one run, where a file leads, and what is said of the rest."""

import json
import pkgutil
import sys
from pathlib import Path

import pytest
from support import command, execute, recorded
from support.recorded import SLOWING, STEADY, sacred_run, timeline_at, write_events

import sacred_guard
from sacred_guard.readers import formats

FAST_START = recorded.progress([5_000] + [200] * 60)
LINES = "".join(f"2024-05-01 10:{n // 60:02}:{n % 60:02},000 step {n}\n" for n in range(300))


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content)


def test_every_run_in_a_folder_is_judged_or_listed(capsys):
    sacred_run("all/sacred/1", STEADY)
    write_events("all/keras/train", STEADY)
    write_events("all/keras/validation", STEADY[:5])
    for name in ("slurm-1.out", "slurm-2.out", "slurm-2.err", "job.o3", "job.o4"):
        write(f"all/{name}", LINES)
    write("all/ppo/progress.csv", recorded.as_csv(FAST_START))
    write("all/ppo/log.txt", recorded.as_tables(FAST_START))
    write("all/crashed.log", "ImportError\n")
    write("all/lightning/version_0/metrics.csv", "epoch,step,loss\n0,1,0.3\n")
    write("all/shows.csv", "episode,date\n" + "1,2024-05-01 10:00:00\n" * 9)
    write("all/data/1.txt", "a cat")
    write("all/data/2.txt", "a dog")
    write("all/train.py", "")
    code, output, _ = command(capsys, "check", "all", "--json")
    report = json.loads(output)
    assert code == 0
    assert {Path(run["path"]).relative_to("all").as_posix() for run in report["runs"]} == {
        *("sacred/1", "keras", "ppo", "slurm-1.out", "slurm-2.err", "job.o3", "job.o4")
    }
    skipped = {Path(each.path).name: each.error for each in sacred_guard.check("all").skipped}
    assert skipped.keys() == {"crashed.log", "metrics.csv", "shows.csv", "data"}
    assert "no times" in skipped["metrics.csv"] and len(report["skipped"]) == 4


@pytest.mark.parametrize("name", ["config.json", "cout.txt", "metrics.json", "artifacts/model.pt"])
def test_a_file_in_a_run_folder_leads_to_the_run(name):
    sacred_run("1", SLOWING)
    write("1/config.json", '{"model": {"width": 64}, "layers": [1, 2]}')
    write("1/cout.txt", LINES)
    write("1/artifacts/model.pt", "\0\1")
    timeline = timeline_at(f"1/{name}")
    assert timeline.source == "Sacred files"
    assert timeline.config == {"model.width": 64, "layers": "[1, 2]"}


def test_a_log_beside_event_files_is_judged_alone_when_it_is_named():
    write_events("run", SLOWING)
    write("run/train.log", LINES)
    assert timeline_at("run/train.log").source == "timestamped lines"
    assert timeline_at("run").source == "TensorBoard events"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("metrics.csv", "epoch,step,loss\n0,1,0.3\n"),
        ("checkpoint-500/trainer_state.json", '{\n"log_history": [\n{"step": 1, "loss": 2}]}'),
    ],
)
def test_a_file_with_no_times_names_the_one_that_has_them(capsys, name, content):
    write(f"run/{name}", content)
    code, _, errors = command(capsys, "check", f"run/{name}")
    assert code == 2 and "no times" in errors and "console log" in errors
    write_events("run/runs/May01", STEADY)
    assert "tfevents" in command(capsys, "check", f"run/{name}")[2]


def test_a_named_monitor_file_is_judged_and_not_a_table_beside_it():
    write("run/progress.csv", recorded.as_csv(FAST_START))
    write("run/0.monitor.csv", "r,l,t\n" + "".join(f"1,100,{5 * n}\n" for n in range(1, 50)))
    write("run/notes.log", "nothing\n")
    assert timeline_at("run/0.monitor.csv").source == "episode monitor"
    with pytest.raises(sacred_guard.InputError, match="no progress lines"):
        sacred_guard.check("run/notes.log")


def test_the_console_output_serves_a_sacred_run_with_no_metrics():
    sacred_run("1", STEADY[:2])
    write("1/cout.txt", LINES)
    assert timeline_at("1").counted == "step"
    write("1/metrics.json", '{"a": oops,\n"b": 1}')
    assert [note.kind for note in timeline_at("1").notes] == ["damaged_input"]


def test_settings_in_yaml_are_only_data():
    write_events("run", STEADY)
    write(
        "run/hparams.yaml", "rate: 0.1\nopt: {name: adam}\ntrap: !!python/object/apply:os.mkdir [x]"
    )
    config = timeline_at("run").config
    assert config == {"rate": 0.1, "opt.name": "adam", "trap": "['x']"} and not Path("x").exists()


def test_ranks_that_write_side_by_side_do_not_double_the_run():
    for rank in range(2):
        write_events("run", SLOWING, start=rank / 100, suffix=f".{rank}")
    timeline = timeline_at("run")
    assert (sum(window.updates for window in timeline.windows), timeline.notes) == (1_999, ())


def test_a_writer_for_each_update_is_one_run_without_pauses():
    for call in range(25):
        write_events("run", [0], start=4 * call, first_step=100 * call, suffix=f".{call}")
    timeline = timeline_at("run")
    assert (len(timeline.windows), timeline.pauses) == (24, [])


def test_a_long_gap_has_a_window_of_its_own_and_leaves_the_rest_their_detail():
    windows = timeline_at(sacred_run("1", [*STEADY, 86_400, *STEADY])).windows
    (gap,) = [window for window in windows if window.seconds > 1]
    assert (gap.updates, gap.stalls) == (1, 1) and 500 < len(windows) < 1_100


def test_a_new_format_is_one_file(monkeypatch, request):
    write(
        "more/ticks.py",
        "from sacred_guard.model import Timeline\n"
        "from sacred_guard.readers.formats import Detail, Format\n"
        "FORMAT = Format(lambda file: file.name == 'a.ticks', lambda _: Timeline('ticks', []), "
        "Detail.EXACT)",
    )
    write("run/a.ticks", "1")
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(Path("more").resolve())])
    assert "ticks" in [module.name for module in pkgutil.iter_modules(formats.__path__)]
    formats.declared.cache_clear()
    request.addfinalizer(formats.declared.cache_clear)
    assert timeline_at("run").source == "ticks"


def test_check_needs_nothing_that_only_unix_has():
    sacred_run("1", SLOWING)
    program = (
        "import os, signal, sys\n"
        "import psutil, subprocess, multiprocessing.connection\n"  # These choose by the platform.
        "sys.modules.update(dict.fromkeys(['fcntl', 'resource', 'termios', 'pwd', 'grp', 'pty']))\n"
        "del os.fork, os.register_at_fork, os.sched_getaffinity, signal.SIGKILL, signal.SIGHUP\n"
        "from sacred_guard.cli import main\n"
        "sys.exit(main(['check', '1', '--json']))"
    )
    done = execute(sys.executable, "-c", program, code=1)
    assert json.loads(done.stdout)["runs"][0]["verdict"] == "unexplained"
