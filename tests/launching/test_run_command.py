"""`run`: any command, everything passed through, and the verdict at the end."""

import os
import pty
import signal
import subprocess
import sys
import venv
from pathlib import Path

import psutil
import pytest
from support import EXPERIMENT, GUARD, RUN, command, execute, guard_run, script, wait_until

import sacred_guard
from sacred_guard.launching.command import program_in, resolve

PYTHON = sys.executable
IS_GUARDED = "import sys; print('sacred_guard.patch' in sys.modules)"
LOGS_A_POINT = """
@ex.main
def train(_run):
    _run.log_scalar("loss", 0.5)
ex.run()
"""
MAKES_UPDATES = """
import time, sacred_guard
for _ in sacred_guard.track(range(30)):
    time.sleep(0.01)
"""
COUNTS_SIGNALS = """
import os, signal
wanted = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("pid", os.getpid(), os.isatty(0), flush=True)
while (number := signal.sigwait(wanted)) != signal.SIGUSR1:
    print("got", number.name, flush=True)
print("done", flush=True)
"""


def executable(name, text):
    Path(name).write_text(text)
    Path(name).chmod(0o755)
    return name


def was_fixed():
    return (RUN / "guard/owner.json").exists()


def test_run_passes_arguments_and_the_exit_code_through():
    name = script("import sys; print(sys.argv[1:], __name__); sys.exit(42)", name="é a:b.py")
    done = guard_run(name, "--out", "-h", "", "--", code=42)
    assert done.stdout == "['--out', '-h', '', '--'] __main__\n"


def test_run_takes_a_module_and_an_out_folder():
    script(EXPERIMENT, LOGS_A_POINT)
    guard_run("--out", "out", "-m", "train")
    assert was_fixed() and [run.verdict for run in sacred_guard.check("out").runs] == ["too_short"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.py"], "missing.py: no such script"),
        (["--pending-points", "many", "-m", "this"], "pending_points must be a whole number"),
        (["--update", "render", "-m", "this"], "MODULE:FUNCTION"),
        ([], "name a script"),
    ],
)
def test_run_names_what_is_wrong(capsys, arguments, message):
    code, _, errors = command(capsys, "run", *arguments)
    assert code == 2 and message in errors and errors.count("\n") == 1


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("train.py", "#!/no/such/python\n"),
        ("train", "print(1)\n"),
        ("train", "#!/usr/bin/env python3\n"),
    ],
)
def test_a_python_script_gets_the_guards_interpreter(name, text):
    assert resolve([executable(name, text), "x"]) == (PYTHON, [PYTHON, name, "x"])


def test_a_console_script_keeps_its_own_interpreter(tmp_path):
    name = executable(f"{tmp_path}/tool", f"#!{tmp_path}/python\n")
    assert resolve([name]) == (name, [name])


def test_a_folder_does_not_hide_a_command_of_its_name():
    Path("sh").mkdir()
    assert Path(resolve(["sh"])[0]).is_absolute()


@pytest.mark.parametrize(
    ("words", "program"),
    [
        ("python3.11 -u -X dev -W error src/train.py a.py", "src/train.py"),
        ("python -m pkg.train a.py", "pkg.train"),
        ("python -c pass", ""),
        ("bash launch.sh", ""),
    ],
)
def test_the_script_is_found_in_a_python_command(words, program):
    assert program_in(words.split()) == program


@pytest.mark.parametrize(
    ("words", "first_line"),
    [(["./launch.sh"], "#!/bin/sh"), (["./launch.sh"], ""), (["--", "bash", "launch.sh"], "")],
)
def test_python_under_a_shell_script_is_guarded(words, first_line):
    executable(
        "launch.sh", f'{first_line}\n"{PYTHON}" -u {script(IS_GUARDED)} | cat\necho "$1"\nexit 7'
    )
    assert guard_run(*words, "a  b", code=7).stdout == "True\na  b\n"


def test_pythons_that_train_at_once_under_one_launch_are_one_run():
    until_both_have_recorded = """
    from pathlib import Path
    while sum(b'"sample"' in path.read_bytes() for path in Path("out").iterdir()) < 2:
        sacred_guard.update()
        time.sleep(0.01)
    """
    line = f'"{PYTHON}" {script(MAKES_UPDATES, until_both_have_recorded, MAKES_UPDATES)}'
    guard_run("--quiet", "--out", "out", "sh", "-c", f"{line} & {line}; wait")
    assert len(sacred_guard.check("out").runs) == 1


def test_a_command_gets_its_input_and_the_default_signal_actions():
    done = subprocess.run(
        [*GUARD, "run", "bash", "-c", "cat; yes | head -0; echo ${PIPESTATUS[0]}"],
        input=b"typed\n",
        capture_output=True,
    )
    assert done.stdout == b"typed\n%d\n" % (128 + signal.SIGPIPE)


def test_each_signal_arrives_once_at_the_pid_that_was_started(spawn):
    terminal, inner = pty.openpty()
    process = spawn(
        [*GUARD, "run", PYTHON, script(COUNTS_SIGNALS)],
        stdin=inner,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: os.close(os.open(os.ttyname(0), os.O_RDWR)),  # Now it controls it.
    )
    assert process.stdout.readline() == f"pid {process.pid} True\n"
    assert psutil.Process(process.pid).children() == []
    for send, name in (
        (lambda: os.write(terminal, b"\x03"), "SIGINT"),
        (lambda: os.killpg(process.pid, signal.SIGTERM), "SIGTERM"),
        (lambda: process.send_signal(signal.SIGINT), "SIGINT"),
    ):
        send()
        assert process.stdout.readline() == f"got {name}\n"
    process.send_signal(signal.SIGUSR1)
    assert process.stdout.read() == "done\n" and process.wait() == 0
    os.close(terminal), os.close(inner)


def test_a_killed_job_shows_as_killed_and_still_gets_its_verdict(spawn, tmp_path):
    endless = script(MAKES_UPDATES.replace("range(30)", "iter(int, 1)"))
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    process = spawn(
        [*GUARD, "run", "--out", "out", endless],
        stderr=subprocess.PIPE,
        start_new_session=True,
        env=os.environ | {"TMPDIR": str(scratch)},
    )
    wait_until(lambda: any(b'"sample"' in path.read_bytes() for path in Path().glob("out/*l")))
    os.killpg(process.pid, signal.SIGKILL)
    assert b"Full report: sacred-guard check" in process.stderr.read()
    assert process.wait() == -signal.SIGKILL and not list(scratch.glob("sacred-guard-*"))


@pytest.mark.parametrize("words", [["train.py"], ["sh", "-c", f'"{PYTHON}" train.py 2>&-; exit 0']])
def test_the_verdict_is_there_when_the_command_returns(words, tmp_path):
    script(MAKES_UPDATES)
    with open("errors", "w") as errors:
        subprocess.run([*GUARD, "run", "--out", "an out", *words], stderr=errors, check=True)
    first, *_, last = Path("errors").read_text().splitlines()
    assert first.startswith("sacred-guard: Verdict: too_short")
    assert last == f"Full report: sacred-guard check '{tmp_path}/an out'"


def test_the_verdict_at_the_end_is_judged_over_the_horizon():
    errors = guard_run("--horizon", "2h", "--out", "out", script(MAKES_UPDATES)).stderr
    assert errors.endswith("out --horizon 2h\n")


def test_quiet_prints_nothing():
    assert guard_run("--quiet", "--out", "out", script(MAKES_UPDATES)).stderr == ""


def test_a_failed_verdict_leaves_the_exit_code_alone():
    name = script(MAKES_UPDATES, "import shutil; sacred_guard.uninstall(); shutil.rmtree('out')")
    assert "no verdict" in guard_run("--out", "out", name).stderr


def test_an_interpreter_without_the_guard_runs_and_is_named_once():
    venv.create("bare", symlinks=True)
    line = f'bare/bin/python -c "{IS_GUARDED}" 2>&1'
    done = guard_run("sh", "-c", f"cd . && {line}; {line}")
    assert done.stdout == "False\nFalse\n"
    assert done.stderr.count("bare/bin/python runs unguarded: No module named") == 1


@pytest.mark.parametrize("flag", ["-I", "-E"])
def test_an_isolated_interpreter_runs_and_the_user_is_told(flag):
    done = guard_run(PYTHON, flag, script(IS_GUARDED))
    assert done.stdout == "False\n" and "no Python process was guarded" in done.stderr


def test_a_long_job_that_escaped_the_guard_is_named_while_it_runs(spawn):
    line = f'PYTHONPATH=. "{PYTHON}" {script("input()")}; exit'
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = spawn([*GUARD, "run", "sh", "-c", line], **pipes)
    assert b"train.py runs unguarded" in process.stderr.readline()


@pytest.mark.parametrize("text", [None, "print('theirs')", "1 / 0", "import no_such_module"])
def test_a_sitecustomize_behaves_as_without_the_guard(text, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    Path("site").mkdir()
    if text:
        script(text, name="site/sitecustomize.py")
    name = script("import sys; print(sys.modules.get('sitecustomize'), sys.path)", IS_GUARDED)
    plain = execute(PYTHON, name, PYTHONPATH="site")
    guarded = guard_run(
        "--quiet", "env", "sh", "-c", f'PYTHONPATH=$PYTHONPATH:site "{PYTHON}" {name}'
    )
    assert guarded.stdout == plain.stdout.replace("False\n", "True\n")
    assert guarded.stderr == plain.stderr


def test_the_programs_modules_may_have_the_names_of_libraries():
    names = ("typing", "logging", "dataclasses", "queue", "signal", "wrapt", "psutil", "select")
    for name in names:
        script("OWN = True", name=f"{name}.py")
    program = script(f"print(all(__import__(name).OWN for name in {names}))", IS_GUARDED)
    done = guard_run(program)
    assert done.stdout == "True\nTrue\n" and done.stderr.startswith("sacred-guard: no verdict")


def test_off_runs_the_command_and_nothing_else():
    done = guard_run(PYTHON, script(IS_GUARDED), SACRED_GUARD="off")
    assert (done.stdout, done.stderr) == ("False\n", "")
