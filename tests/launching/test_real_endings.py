"""How real programs end, and what the report and the `on_finding` command are told of it."""

import json
import os
import platform
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from support import EXPERIMENT, GUARD, execute, guard_run, script, wait_until

import sacred_guard

TRAINS = """
import os, signal, sys, time, sacred_guard
from pathlib import Path
def until_recorded():
    while not any(b'"sample"' in each.read_bytes() for each in Path("out").glob("*.jsonl")):
        sacred_guard.update()
        time.sleep(0.01)
sacred_guard.update()
"""
CAUGHT_EXIT = """
try:
    sys.exit(2)
except SystemExit:
    pass
"""
OWN_HANDLER = """
signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
signal.raise_signal(signal.SIGTERM)
"""
#: As Hydra and Sacred's command line do.
EXITS_ON_ERROR = """
try:
    bytearray(1 << 60)
except MemoryError:
    sys.exit(1)
"""
GATHERS_UNTIL_SEEN = """
def evaluate():
    logits, seen = [], b""
    while len(logits) < 40 or seen.count(b'"peak"') < 4 or b"logits.append" not in seen:
        if len(logits) < 200:
            logits.append(b"x" * 4_000_000 + bytes(1))
        time.sleep(0.05)
        seen = b"".join(each.read_bytes() for each in Path("out").glob("*.jsonl"))
        seen *= b'"chain"' in seen and b'"added_at"' in seen
    os.kill(os.getpid(), signal.SIGKILL)
until_recorded()
evaluate()
"""
NOTES_ALERT = "cat >> alerts"
KERNEL = tuple(int(part) for part in platform.release().partition("-")[0].split(".")[:2])
sees_exit_codes = pytest.mark.skipif(KERNEL < (6, 15), reason="it takes Linux 6.15")


def only_run(path="out"):
    (run,) = sacred_guard.check(path).runs
    return run


@pytest.mark.parametrize(
    "last_lines, code, kind, words",
    [
        (CAUGHT_EXIT, 0, "finished", "finished after step"),
        ("1 / 0", 1, "failed", "(train.py:10): ZeroDivisionError"),
        ("exit(3)", 3, "failed", "exit code 3"),
        ("os._exit(4)", 4, "failed", "exit code 4"),
        ("signal.default_int_handler(2, None)", -signal.SIGINT, "interrupted", "KeyboardInterrupt"),
        (OWN_HANDLER, 0, "interrupted", "was interrupted"),
        (EXITS_ON_ERROR, 1, "out_of_memory", "MemoryError"),
        pytest.param("raise SystemExit(5)", 5, "failed", "exit code 5", marks=sees_exit_codes),
        pytest.param(
            "os.kill(os.getpid(), 15)", -15, "interrupted", "SIGTERM", marks=sees_exit_codes
        ),
        pytest.param("os.abort()", -signal.SIGABRT, "failed", "SIGABRT", marks=sees_exit_codes),
    ],
)
def test_each_way_to_end_is_told_and_keeps_its_exit_code(last_lines, code, kind, words):
    name = script(TRAINS.strip(), "until_recorded()", "", last_lines)
    guard_run("--quiet", "--out", "out", name, code=code)
    run = only_run()
    assert (run.ending.kind, run.verdict == "other") == (kind, kind == "out_of_memory")
    assert words in run.ending.summary


def test_a_lack_of_memory_before_any_update_is_told():
    done = guard_run("--out", "out", script("bytearray(1 << 60)"), code=1)
    assert "ran out of memory before its first update" in done.stderr
    assert only_run().ending.kind == "out_of_memory"


def test_an_exit_has_the_same_traceback_as_without_the_guard():
    name = script("""
    import pickle, sys, traceback
    for leave in (sys.exit, exit):
        try:
            leave(3)
        except SystemExit:
            traceback.print_exc(file=sys.stdout)
    print(pickle.loads(pickle.dumps(sys.exit)) is sys.exit)
    """)
    assert guard_run("--quiet", name).stdout == execute(sys.executable, name).stdout


def test_a_peak_that_no_snapshot_met_is_reported():
    name = script(TRAINS, "len(b'x' * 200_000_000); until_recorded()")
    execute(sys.executable, name, SACRED_GUARD_OUT="out")
    assert 200e6 < only_run().peak_bytes < 300e6


def test_a_sacred_run_has_its_own_ending_whatever_its_process_does():
    body = """
    @ex.main
    def train():
        raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
    try:
        ex.run()
    except RuntimeError:
        pass
    """
    guard_run("--quiet", script(EXPERIMENT, body))
    run = only_run("runs/1")
    assert (run.ending.kind, run.ending.location.function) == ("out_of_memory", "train")
    assert run.findings[0].culprit.startswith("CUDA memory ran out")


def test_a_block_ends_with_its_exception():
    with pytest.raises(ValueError, match="diverged"), sacred_guard.watch() as watched:
        raise ValueError("diverged, with token=hf_" + "a" * 34)
    ending = watched.report.runs[0].ending
    assert ending.kind == "failed" and ending.error == "ValueError: diverged, with token=***"


@pytest.mark.parametrize("launcher", [[*GUARD, "run"], [sys.executable]], ids=["run", "variable"])
def test_a_kill_in_a_burst_names_the_holder_and_raises_one_alert(launcher):
    name = script("import sacred_guard.patch", TRAINS, GATHERS_UNTIL_SEEN)
    variables = {"SACRED_GUARD_OUT": "out", "SACRED_GUARD_ON_FINDING": NOTES_ALERT}
    execute(*launcher, name, code=-signal.SIGKILL, **variables)
    wait_until(lambda: Path("alerts").exists() and Path("alerts").read_text())
    run, alert = only_run(), json.loads(Path("alerts").read_text())
    assert (run.verdict, run.ending.kind) == ("other", "killed")
    assert alert["culprit"].startswith("logits (list")
    assert alert["location"]["source"].startswith("logits.append")


def test_the_verdict_comes_when_the_launcher_is_killed_and_the_trainer_lives_on(spawn):
    name = script(TRAINS, "until_recorded(); print(flush=True); input()")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    line = f'"{sys.executable}" {name}; exit'
    launcher = spawn([*GUARD, "run", "--out", "out", "sh", "-c", line], **pipes)
    launcher.stdout.readline()
    (trainer,) = psutil.Process(launcher.pid).children()
    launcher.kill(), launcher.wait()
    assert only_run().ending.kind == "running" and trainer.is_running()
    os.write(launcher.stdin.fileno(), b"\n")
    assert b"The run finished" in launcher.stderr.read()


def test_a_job_sent_off_in_the_background_does_not_keep_the_launchers_pipe_open():
    waits = (
        "until_recorded(); Path('began').touch()\nwhile not Path('go').exists(): time.sleep(.05)"
    )
    line = f'"{sys.executable}" {script(TRAINS, waits)} > log 2>&1 &'
    try:
        guard_run("--out", "out", "sh", "-c", f"{line} until [ -e began ]; do sleep 0.1; done")
    finally:
        Path("go").touch()
    wait_until(lambda: only_run().ending.kind == "finished")


def test_ranks_that_only_torch_knows_of_are_one_run():
    pytest.importorskip("torch")
    ranks = """
    import multiprocessing, time, sacred_guard, torch.distributed as dist
    from pathlib import Path
    from tensorboardX import SummaryWriter
    def train(rank):
        writer = SummaryWriter(f"logs{rank}")
        store = Path("store").absolute().as_uri()
        dist.init_process_group("gloo", init_method=store, rank=rank, world_size=2)
        step = 0
        while sum(b'"sample"' in each.read_bytes() for each in Path("out").iterdir()) < 2:
            writer.add_scalar("loss", 1, step := step + 1)
            time.sleep(0.01)
        dist.barrier()
    for rank in range(2):
        multiprocessing.get_context("fork").Process(target=train, args=[rank]).start()
    """
    guard_run("--quiet", "--out", "out", script(ranks), GLOO_SOCKET_IFNAME="lo")
    assert only_run().timeline.rank == 0 == only_run("logs0").timeline.rank
