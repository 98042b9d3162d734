"""What the tests share."""

import contextlib
import json
import os
import resource
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
from sacred import Experiment
from sacred.observers import FileStorageObserver

from sacred_guard import GuardObserver
from sacred_guard.cli import main

ROOT = Path(__file__).parents[2]
RUN = Path("runs/1")
GUARD = [sys.executable, "-m", "sacred_guard"]
EXPERIMENT = """
import os, signal, sys, threading, time
from sacred import Experiment
from sacred.observers import FileStorageObserver
ex = Experiment("test", save_git_info=False)
ex.observers.append(FileStorageObserver("runs"))
"""


def run_experiment(body, *observers, beat=1000, capture="sys", text_filter=None):
    """Run `body(run)` in this process. Unless `beat` is short, the body calls `beat(run)`."""
    experiment = Experiment("test", save_git_info=False)
    experiment.observers.extend(observers)
    experiment.captured_out_filter = text_filter

    @experiment.main
    def train(_run):
        return body(_run)

    options = {"--beat-interval": beat, "--capture": capture, "--loglevel": "CRITICAL"}
    if not beat:  # The option cannot be 0, since Sacred then ignores it.
        run = experiment._create_run(config_updates={"seed": 1}, options=options)
        run.beat_interval = 0
        run()
        return run
    return experiment.run(config_updates={"seed": 1}, options=options)


def run_guarded(body, *more, settings=None, folder="runs", **options):
    observers = (FileStorageObserver(folder), GuardObserver(**settings or {}), *more)
    return run_experiment(body, *observers, **options)


def beat(run):
    run._emit_heartbeat()


def saved(name, folder=RUN):
    text = Path(folder, name).read_bytes().decode()
    return json.loads(text) if name.endswith(".json") else text


def values_of(name, folder=RUN):
    return saved("metrics.json", folder)[name]["values"]


def script(*parts, name="train.py"):
    Path(name).write_text("\n".join(map(textwrap.dedent, parts)), encoding="utf-8")
    return name


def execute(*command, code=0, **variables):
    done = subprocess.run(
        list(map(str, command)),
        capture_output=True,
        text=True,
        timeout=200,
        env=os.environ | {"OMP_NUM_THREADS": "1"} | variables,
    )
    assert done.returncode == code, done.stderr
    assert "internal error" not in done.stderr
    return done


def guard_run(*arguments, **options):
    return execute(*GUARD, "run", *arguments, **options)


def command(capsys, *arguments):
    """The exit code, output and errors of a command, run in this process."""
    capsys.readouterr()
    return (main(list(map(str, arguments))), *capsys.readouterr())


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


@contextlib.contextmanager
def full_disk():
    """The kernel refuses to let any file of this process grow."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def require(found, what):
    """Skip a test whose program is missing, unless the caller has promised that none is."""
    if not found:
        (pytest.fail if os.environ.get("REQUIRE_PROGRAMS") else pytest.skip)(f"{what} is missing")
    return found


def faults(run):
    """A test shares its machine, so a true report of that is passed over."""
    return [finding for finding in run.findings if "CPU contention" not in finding.culprit]
