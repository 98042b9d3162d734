"""Runs py-spy, which reads another process's stacks without pausing it."""

from __future__ import annotations

import json
import math
import os
import re
import shutil
import signal
import subprocess
import sysconfig
from pathlib import Path
from typing import NamedTuple

from ..model.errors import InputError

#: These give each share of the time to within about two points in a hundred.
_SAMPLES_WANTED = 600
_SLOWEST_HZ, _FASTEST_HZ = 20, 50
_PATIENCE_SECONDS = 20


class SpyError(Exception):
    """py-spy could not read the stacks. The message is its own."""


class SpiedFrame(NamedTuple):
    name: str  # With its class, where py-spy can tell it.
    path: str
    line: int

    @property
    def function(self) -> str:
        return self.name.rpartition(".")[2]


#: Innermost frame first.
Stack = tuple[SpiedFrame, ...]


class SpiedThread(NamedTuple):
    id: int  # The system's id where py-spy can tell it, as it can from Python 3.11 on.
    name: str
    stacks: list[Stack]  # In the order in which they were seen.
    seconds: float = 0  # The time that those stand for.
    holds_gil: bool = False  # Only a snapshot tells this.


def snapshot(pid: int) -> list[SpiedThread]:
    """Read one stack of each thread."""
    done = subprocess.run(_command("dump", pid, "--json"), capture_output=True, check=False)
    if done.returncode:
        raise SpyError(_reason(done.stderr))
    return [
        SpiedThread(
            thread["os_thread_id"] or thread["thread_id"],
            thread["thread_name"] or "",
            [tuple(SpiedFrame(f["name"], f["filename"], f["line"]) for f in thread["frames"])],
            holds_gil=thread["owns_gil"],
        )
        for thread in json.loads(done.stdout)
    ]


class Sampling:
    """Samples every thread, or only the one that holds the GIL, within a `with` block."""

    def __init__(self, pid: int, seconds: float, file: Path, *, gil_only: bool = False) -> None:
        self.pid, self._file = pid, file
        self._hz = min(max(_SLOWEST_HZ, round(_SAMPLES_WANTED / seconds)), _FASTEST_HZ)
        self._command = _command(
            "record",
            pid,
            "--gil" if gil_only else "--idle",
            "--format=speedscope",
            f"--output={file}",
            f"--rate={self._hz}",
            f"--duration={math.ceil(1.2 * seconds) + 5}",  # In case this process is killed.
        )

    def __enter__(self) -> None:
        self._spy = subprocess.Popen(
            self._command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        )

    def __exit__(self, *exception: object) -> None:
        self._spy.send_signal(signal.SIGINT)  # At which it writes its file.
        try:
            _, self._errors = self._spy.communicate(timeout=_PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            self._spy.kill()
            _, self._errors = self._spy.communicate()

    def threads(self) -> list[SpiedThread]:
        if self._spy.returncode:
            raise SpyError(_reason(self._errors))
        speedscope = json.loads(self._file.read_bytes())
        frames = [
            SpiedFrame(frame["name"], frame["file"], frame["line"])
            for frame in speedscope["shared"]["frames"]
        ]
        threads = []
        for profile in speedscope["profiles"]:
            number, name = re.findall(r'Thread (\w+) "(.*)"', profile["name"], re.DOTALL)[0]
            stacks = [tuple(frames[at] for at in reversed(each)) for each in profile["samples"]]
            threads.append(SpiedThread(int(number, 0), name, stacks, len(stacks) / self._hz))
        return threads


def _command(action: str, pid: int, *options: str) -> list[str]:
    # The environment that holds the guard need not be the active one.
    folders = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    if not (program := shutil.which("py-spy", path=folders)):
        raise InputError("attach needs the py-spy program: pip install py-spy")
    return [program, action, f"--pid={pid}", "--nonblocking", "--full-filenames", *options]


def _reason(errors: bytes) -> str:
    """Pick out py-spy's error and the last of its causes, which is the system's own."""
    text = errors.decode(errors="replace").partition("Stack backtrace:")[0]
    lines = [re.sub(r"^\s*(Error|\d+): ", "", line).strip() for line in text.strip().splitlines()]
    return " ".join(dict.fromkeys(lines[:1] + lines[-1:])) or "py-spy ended with no result"
