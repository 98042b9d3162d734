"""Runs one measurement in a new process and an empty folder, and passes its figures back."""

import contextlib
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

import psutil

NAMES = [f"train/metric{number}" for number in range(10)]
PYTHON = (sys.executable,)
GUARDED = (*PYTHON, "-m", "sacred_guard", "run")


def measure(job, *arguments, under=PYTHON, timeout=None, on_start=None):
    """Call `job(*arguments)` through the launcher `under`, and return what it returns."""
    module = Path(job.__code__.co_filename).stem
    command = [*under, __file__, module, job.__name__, json.dumps(arguments)]
    with tempfile.TemporaryDirectory() as folder:
        launcher = psutil.Popen(
            command,
            cwd=folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        )
        if on_start:
            on_start(launcher)
        try:
            _, errors = launcher.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            for process in *launcher.children(recursive=True), launcher:
                process.kill()
            raise
        if not Path(folder, "figures.json").exists():
            sys.exit(f"{job.__name__} failed:\n{errors[-2000:]}")
        return json.loads(Path(folder, "figures.json").read_text())


def side_by_side(job, *arguments):
    """The figures of the job unguarded and guarded, run at the same time on one core each.

    The cores of a shared machine change their speed independently, so the two jobs trade cores
    twice a second. The reporter shares its job's core, so all of the guard's work delays the job.
    Each result gains the `command_seconds` from the launch to the end of the verdict.
    """
    cores, launchers = sorted(os.sched_getaffinity(0))[:2], {}

    def timed(side, under):
        os.sched_setaffinity(0, {cores[side]})  # Of this thread, which the job inherits.
        began = time.perf_counter()
        figures = measure(
            job, *arguments, under=under, on_start=partial(launchers.setdefault, side)
        )
        return figures | {"command_seconds": time.perf_counter() - began}

    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(timed, side, under) for side, under in enumerate((PYTHON, GUARDED))]
        while wait(runs, timeout=0.5).not_done:
            cores.reverse()
            for side, launcher in list(launchers.items()):
                hold_to_core(launcher, cores[side])
    return [run.result() for run in runs]


def hold_to_core(launcher, core):
    with contextlib.suppress(psutil.Error, OSError):  # Any of them may end at any moment.
        for process in launcher, *launcher.children(recursive=True), *reporters_of(launcher):
            for thread in os.listdir(f"/proc/{process.pid}/task"):
                os.sched_setaffinity(int(thread), {core})


def reporters_of(launcher):
    """A reporter is no descendant of its job, but it has the job's working folder."""
    named = [each for each in psutil.process_iter(["name"]) if each.info["name"] == "sacred-guard"]
    return [each for each in named if each.status() != "zombie" and each.cwd() == launcher.cwd()]


def medians(results):
    results = list(results)
    return {key: statistics.median(each[key] for each in results) for key in results[0]}


def cpu_seconds():
    """Of this process and its children, so that a helper process is not free."""
    process = psutil.Process()
    family = [process, *process.children(recursive=True)]
    return (
        time.process_time()
        - sum(process.cpu_times()[:2])
        + sum(sum(member.cpu_times()[:4]) for member in family)
    )


def peak_mb():
    """`ru_maxrss` would start from the parent's peak."""
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields["VmHWM"].split()[0]) / 1000


def run_sacred(body, observer=None, beat=10):
    from sacred import Experiment
    from sacred.observers import FileStorageObserver

    experiment = Experiment("benchmark", save_git_info=False)
    experiment.observers.append(observer or FileStorageObserver("runs"))

    @experiment.main
    def train(_run):
        return body(_run)

    run = experiment.run(options={"--beat-interval": beat, "--capture": "sys"})
    for thread in threading.enumerate():  # Stock Sacred returns before a slow last beat has ended.
        if not thread.daemon and thread is not threading.current_thread():
            thread.join()
    return run.result


def log_points(log, count, first_step=0):
    for step in range(first_step, first_step + count // len(NAMES)):
        for name in NAMES:
            log(name, step * 0.37, step)


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parent))
    job = getattr(importlib.import_module(sys.argv[1]), sys.argv[2])
    Path("figures.json").write_text(json.dumps(job(*json.loads(sys.argv[3]))))
