"""A real reporter warns a real program, for each way in, and the trainer itself only measures."""

import subprocess
import sys
from pathlib import Path

import pytest
from support import GUARD, execute, script, wait_until

LEAKS_UNTIL_TOLD = """
import os, sys, time, sacred_guard
told = []
def note(finding):
    if finding.symptom == "growth":  # A busy machine is rightly warned of too.
        told.append(finding)
def train():
    kept = []
    while not told:
        kept.append(b"x" * 400_000 + bytes(1))
        time.sleep(0.02)
        sacred_guard.update()
{way_in}
try:
    os.waitpid(-1, os.WNOHANG)
except ChildProcessError:
    print("no child,", told[0].culprit.split()[0], "numpy" in sys.modules)
"""
INSTALL = "sacred_guard.install(on_finding=note); train()"
BLOCK = "with sacred_guard.watch(on_finding=note): train()"


@pytest.mark.parametrize(
    "launcher, way_in",
    [([*GUARD, "run"], INSTALL), ([sys.executable], INSTALL), ([sys.executable], BLOCK)],
    ids=["run", "install", "watch"],
)
def test_a_finding_reaches_the_program_from_another_process(launcher, way_in, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    script("raise SystemExit('the reporter ran a file of the project')", name="numpy.py")
    done = execute(*launcher, script(LEAKS_UNTIL_TOLD.format(way_in=way_in)), TMPDIR=str(scratch))
    assert done.stdout == "no child, kept False\n"
    assert "sacred-guard: growth: kept" in done.stderr
    wait_until(lambda: not list(scratch.iterdir()))
    assert Path("guard-runs").exists() == (way_in != BLOCK)


SENDS_A_TORN_MESSAGE = """
import os, time, sacred_guard
class Resource:
    def __del__(self):
        print("finalised")
resource, unclosed = Resource(), open("unclosed.txt", "w")
unclosed.write("kept")
with open(os.environ["SACRED_GUARD_REPORTER"], "wb") as pipe:
    pipe.write(b'torn\\0status 1 ["half\\0')
for _ in range(20):
    time.sleep(0.01)
    sacred_guard.update()
"""


def test_the_reporter_outlives_a_torn_message_and_the_program_ends_as_usual():
    command = [*GUARD, "run", "--out", "out", script(SENDS_A_TORN_MESSAGE)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200, check=True)
    assert done.stderr.count("while reading a message to the reporter") == 1
    assert "Verdict: too_short" in done.stderr
    assert (done.stdout, Path("unclosed.txt").read_text()) == ("finalised\n", "kept")
