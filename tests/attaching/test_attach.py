"""`attach`, on real jobs. Each writes a backdated history first, so that no test waits for one."""

import contextlib
import ctypes
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from support import EXPERIMENT, GUARD, ROOT, command, script, wait_until
from support.recorded import write_events

import sacred_guard
from sacred_guard.attaching import watcher
from sacred_guard.attaching.clocks import CpuClocks
from sacred_guard.attaching.logs import LogFinder
from sacred_guard.attaching.trainer import find_trainer
from sacred_guard.model import OWN_WORKERS
from sacred_guard.readers.formats import attached
from sacred_guard.spying import spy
from sacred_guard.stacks import device_waits
from sacred_guard.system.tree import ProcessTree

PYTHON = sys.executable
#: An hour at `early` seconds a step, and an hour at `late`. Then it sleeps as it is told to.
JOB = """
import sys, time
early, late, loading, training = map(float, sys.argv[1:])

def load_batch():
    time.sleep(loading)

def train_step():
    time.sleep(training)

log = open("progress.csv", "w", buffering=1)
print("step,timestamp,loss", file=log)
moment, step = time.time() - 7200, 0
while moment < time.time():
    print(step := step + 10, moment, 0.5, sep=",", file=log)
    moment += 10 * (early if moment < time.time() - 3600 else late)
print(flush=True)
while True:
    load_batch()
    train_step()
"""
WAITS = "print(flush=True); input()"


@pytest.fixture
def start(spawn):
    """Starts a job, and returns once it has printed a line."""

    def start(*words, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        jobs.append(spawn(list(map(str, words)), start_new_session=True, **pipes, **options))
        jobs[-1].stdout.readline()
        return jobs[-1]

    jobs = []
    yield start
    for job in jobs:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(job.pid, signal.SIGKILL)  # With its workers.


@pytest.fixture(scope="module")
def may_trace():
    with subprocess.Popen([PYTHON, "-c", WAITS], stdin=-1, stdout=-1, stderr=-1) as job:
        job.stdout.readline()
        try:
            spy.snapshot(job.pid)
        except spy.SpyError as error:
            pytest.skip(f"py-spy cannot read stacks here: {error}")


def attach(capsys, job, *options, seconds=2):
    code, out, _ = command(capsys, "attach", job.pid, "--seconds", seconds, "--json", *options)
    (run,) = json.loads(out)["runs"]
    return run | {"code": code, "notes": {note["kind"]: note["summary"] for note in run["notes"]}}


def seen_of(capsys, job, seconds=2):
    attach(capsys, job, "--out", "out", seconds=seconds)
    return sacred_guard.check("out").runs[0].timeline


def busiest(table):
    """py-spy does not pause the job, so a few of its stacks are torn and name other lines."""
    return max(table, key=table.get)


def test_a_line_that_accounts_for_the_rise_is_blamed_and_check_agrees(capsys, start, may_trace):
    job = start(PYTHON, script(JOB), 0.1, 0.4, 0.16, 0.04)
    run = attach(capsys, job, "--out", "out", seconds=3)
    finding = run["findings"][0]
    assert (run["verdict"], run["code"]) == ("other", 1)
    assert (finding["location"]["function"], finding["location"]["line"]) == ("load_batch", 6)
    assert finding["location"]["source"].strip() == "time.sleep(loading)"
    assert finding["evidence"]["onset_s"] == pytest.approx(3600, abs=120)
    assert "sacred-guard run --watch-only" in run["notes"]["unseen"]
    job.kill()
    (later,) = json.loads(command(capsys, "check", "out", "--json")[1])["runs"]
    assert (later["verdict"], later["findings"]) == (run["verdict"], run["findings"])


def test_the_same_line_in_a_steady_job_is_healthy(capsys, start, may_trace):
    run = attach(capsys, start(PYTHON, script(JOB), 0.4, 0.4, 0.16, 0.04), seconds=1)
    assert (run["verdict"], run["code"]) == ("healthy", 0)


def test_phases_and_savings_are_seen_from_outside(capsys, start, may_trace):
    pytest.importorskip("torch")
    body = """
    import time, torch

    class Slow:
        def __len__(self): return 10**6
        def __getitem__(self, index): return time.sleep(0.1) or index
        def __reduce__(self): return time.sleep(0.15) or (int, ())

    for batch in torch.utils.data.DataLoader(Slow()):
        torch.save(Slow(), "last.pt")
        print(flush=True)
    """
    run = attach(capsys, start(PYTHON, script(body)), seconds=3)
    assert {"checkpoint", "data"} <= run["phases"].keys()
    advice = " ".join(saving["advice"] for saving in run["savings"])
    assert "times less often" in advice and "num_workers" in advice


HANGS = """
import multiprocessing, threading, time
def decode():
    threading.Event().wait()
def serve(pipe):
    pipe.send(decode())
with open("progress.csv", "w") as log:
    print("step,timestamp,loss", file=log)
    for step in range(6_000):
        print(step, time.time() - 660 + step / 10, 0.5, sep=",", file=log)
ours, theirs = multiprocessing.Pipe()
multiprocessing.Process(target=serve, args=(theirs,)).start()
while True:
    print(flush=True); ours.recv()
"""


def test_a_hang_is_followed_into_the_worker_and_check_agrees(capsys, start, may_trace):
    job = start(PYTHON, script(HANGS))
    (worker,) = ProcessTree(job.pid).processes()[1:]
    wait_until(lambda: "decode" in str(spy.snapshot(worker.pid)) and worker.status() == "sleeping")
    finding = attach(capsys, job, "--log", "progress.csv", "--out", "out")["findings"][0]
    assert (finding["symptom"], finding["location"]["function"]) == ("standstill", "decode")
    assert finding["evidence"]["lost_s"] > 60 and f"worker {worker.pid}" in finding["culprit"]
    assert sacred_guard.check("out").findings[0].summary == finding["summary"]


def test_a_heartbeat_is_told_from_training_and_its_run_is_found(capsys, start, may_trace):
    body = """
    import pathlib
    saved = pathlib.Path("runs/1/metrics.json")

    @ex.main
    def train(_run):
        for step in range(10_000):
            _run.log_scalar("loss", 0.5, step)
        while not (saved.exists() and "9999" in saved.read_text().partition("times")[0]):
            time.sleep(0.05)
        print(flush=True)
        while True:
            time.sleep(0.01)
            _run.log_scalar("loss", 0.5, step := step + 1)
    ex.run(options={"--beat-interval": 0.001, "--capture": "no", "--loglevel": "ERROR"})
    """
    timeline = seen_of(capsys, start(PYTHON, script(EXPERIMENT, body)), seconds=4)
    (window,) = timeline.observed
    assert busiest(window.beat_parts).endswith("rewrites metrics.json")
    assert busiest(window.sites).function == "train"
    assert sum(window.updates for window in timeline.windows) >= 9_999


def test_a_loop_in_a_thread_and_a_rival_for_the_gil_are_found(capsys, start, may_trace):
    program = script("""
        import threading, time
        def spin():
            while True: pass
        def loop():
            print(flush=True)
            while True:
                time.sleep(0.01)
                time.sleep(0.02)
                time.sleep(0.03)
        threading.Thread(target=spin).start()
        threading.Thread(target=loop).start()
    """)
    (window,) = seen_of(capsys, start(PYTHON, program)).observed
    assert busiest(window.sites).function == "loop"
    assert busiest(window.user_threads).startswith("spin (")


def test_a_wait_for_workers_is_put_on_the_line_that_they_run(capsys, start, may_trace):
    program = script("""
        import multiprocessing, time
        def load_sample(_):
            time.sleep(0.05)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(flush=True)
            while True:
                pool.map(load_sample, range(8))
    """)
    (window,) = seen_of(capsys, start(PYTHON, program)).observed
    assert busiest(window.sites).function == "load_sample"


def test_a_child_that_is_not_python_is_the_jobs_own(start):
    program = script("""
        import subprocess
        subprocess.Popen(["cat", "/dev/zero"], stdout=subprocess.DEVNULL)
        print(flush=True); input()
    """)
    job = start(PYTHON, program)
    tree = ProcessTree(job.pid)
    child = tree.processes()[-1]
    try:
        clocks, before = CpuClocks(tree, psutil.Process(job.pid)), sum(child.cpu_times()[:2])
        clocks.read()  # A brief watch, so that the child's share of it is large on any machine.
        wait_until(lambda: sum(child.cpu_times()[:2]) > before + 0.1)
        rivals = clocks.window(job.pid).rivals
    finally:
        child.kill()
    assert OWN_WORKERS in rivals and not any(f"pid {child.pid}," in name for name in rivals)


def test_the_trainer_is_found_below_its_launchers(start, may_trace):
    script("import subprocess, sys; subprocess.run([sys.executable, 'train.py'])", name="up.py")
    script("import subprocess, sys; subprocess.Popen([sys.executable, '-c', 'input()'])", WAITS)
    tree = ProcessTree(start("sh", "-c", f'"{PYTHON}" up.py; exit').pid)
    wait_until(lambda: find_trainer(tree).cmdline()[-1] == "train.py")


def test_growth_of_memory_and_descriptors_is_recorded(start):
    program = script("""
        kept = []
        while True:
            print(flush=True); input()
            kept += [(b"x" * 500_000, open(__file__)) for _ in range(40)]
    """)
    job, rounds = start(PYTHON, program, bufsize=0), [1, 2]

    def grow_after_each_snapshot(*_):
        if not rounds:
            raise KeyboardInterrupt
        rounds.pop()
        job.stdin.write(b"\n")
        job.stdout.readline()

    first, _, last = watcher.attach(job.pid, 3_000, [], grow_after_each_snapshot).snapshots
    assert last.rss_bytes - first.rss_bytes == pytest.approx(40_000_000, rel=0.2)
    assert [holder.unit for holder in last.holders] == ["descriptors"]


def test_a_job_that_ends_gives_a_report_of_what_was_seen(capsys, start):
    program = script("""
        import os, psutil, time
        print(flush=True)
        while not any(child.name() == "py-spy" for child in psutil.Process().parent().children()):
            time.sleep(0.05)
        time.sleep(1)
    """)
    run = attach(capsys, start(PYTHON, program), seconds=3000)
    assert run["verdict"] == "too_short" and "until it ended" in run["notes"]["attached"]
    assert "--log PATH" in run["notes"]["no_history"]


@pytest.mark.skipif(sys.platform != "linux", reason="uses prctl")
def test_refused_access_is_explained_and_the_log_is_still_judged(start):
    undumpable = "import ctypes; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)"
    job = start(PYTHON, script(undumpable, JOB), 0.1, 0.4, 0.16, 0.04)
    done = subprocess.run(
        [*GUARD, "attach", str(job.pid), "--seconds=1", "--json", "--log=progress.csv"],
        capture_output=True,
        # Root gives up CAP_SYS_PTRACE. Other users do not have it.
        preexec_fn=lambda: ctypes.CDLL(None).prctl(24, 19, 0, 0, 0),
    )
    (run,) = json.loads(done.stdout)["runs"]
    assert run["verdict"] == "unexplained"
    assert "access_refused" in [note["kind"] for note in run["notes"]]


def names_found(job, is_done=lambda: True):
    tree = ProcessTree(job.pid)
    finder = LogFinder(tree, find_trainer(tree))
    for _ in range(30):
        finder.poll()
        is_done()
    return {path.name for path in (*finder.proven(), *finder.inferred())}


def test_open_files_and_piped_output_are_found_and_files_that_are_read_are_not(start):
    script("a, b = open('own.csv', 'w'), open('read.csv')", WAITS)
    Path("read.csv").touch()
    job = start("sh", "-c", f'"{PYTHON}" train.py 2> errors.log | tee console.log')
    assert names_found(job) == {"own.csv", "errors.log", "console.log"}


def test_a_closed_event_file_is_known_by_the_pid_in_its_name(start):
    program = script("""
        import os, socket
        os.makedirs("runs/a", exist_ok=True)
        open(f"runs/a/events.out.tfevents.1.{socket.gethostname()}.{os.getpid()}.0", "w").close()
        print(flush=True); input()
    """)
    job, _ = start(PYTHON, program), start(PYTHON, program)
    assert [name.split(".")[-2] for name in names_found(job)] == [str(job.pid)]


def test_an_older_run_in_the_same_log_folder_is_left_out(capsys, start):
    write_events("events", [1.0] * 500, suffix=".old")
    write_events("events", [1.0] * 100, start=600, suffix=".own")
    (own,) = Path("events").glob("*.own")
    job = start(PYTHON, script(f"log = open({str(own)!r}, 'ab')", WAITS))
    assert sum(window.updates for window in seen_of(capsys, job, seconds=1).windows) in (99, 100)


def test_a_file_opened_for_a_moment_is_told_from_a_neighbours(start):
    program = script("""
        import sys
        while True:
            with open(sys.argv[1], "a") as file:
                file.write("a row of the log\\n")
            print(flush=True); input()
    """)
    job, neighbour = (start(PYTHON, program, name, bufsize=0) for name in ("own.csv", "other.csv"))
    turns = iter([job, None, None, None, neighbour, None, None, None] * 4)

    def take_turn():
        if writer := next(turns):
            writer.stdin.write(b"\n")
            writer.stdout.readline()

    assert names_found(job, take_turn) == {"own.csv"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([2**22 + 1], "no process is running with the pid"),
        ([os.getpid(), "--seconds", "nan"], "--seconds must be from 1 to 3600"),
        ([os.getpid(), "--log", "missing.csv"], "missing.csv: no such file"),
    ],
)
def test_attach_names_what_is_wrong(capsys, arguments, message):
    code, _, errors = command(capsys, "attach", *arguments)
    assert code == 2 and message in errors


@pytest.mark.parametrize(
    ("text", "message"), [('{"version": 99}', "upgrade sacred-guard"), ('{"ver', "is damaged")]
)
def test_a_stored_attachment_that_cannot_be_read_says_why(text, message):
    Path(attached.NAME).write_text(text)
    with pytest.raises(sacred_guard.InputError, match=message):
        sacred_guard.check(".")


@pytest.mark.parametrize("version", [1, 2])
def test_each_version_of_a_stored_attachment_opens_whole(version):
    (finding,) = sacred_guard.check(ROOT / f"tests/formats/attached_v{version}").findings
    assert (finding.cause, finding.culprit) == ("other", "load_batch (train.py:6)")
    assert finding.location.source.strip() == "time.sleep(loading)"


@pytest.mark.parametrize(("opened", "kind"), [("driver", "device"), ("other", "logging")])
def test_a_logger_that_spins_without_the_gil_waits_for_the_gpu_if_the_job_uses_one(
    capsys, start, may_trace, monkeypatch, opened, kind
):
    body = """
    import functools, logging, sys, zlib

    class Loss:
        __int__ = staticmethod(functools.partial(zlib.crc32, bytes(100_000_000)))

    logging.basicConfig(filename="/dev/null", level=logging.INFO)
    held = open(sys.argv[1], "w")
    print(flush=True)
    while True:
        logging.info("%d", Loss())
    """
    monkeypatch.setattr(device_waits, "_DRIVERS", (os.path.abspath("driver"),))
    (window,) = seen_of(capsys, start(PYTHON, script(body), opened)).observed
    assert busiest(window.sites).kind == kind
