"""Other systems, imitated by taking away from Python what they lack."""

import sys
from pathlib import Path

from support import EXPERIMENT, ROOT, execute, script, values_of

import sacred_guard

TRAINING = """
@ex.main
def main(_run):
    kept = []
    for step in range(150):
        kept.append([step])
        _run.log_scalar("loss", step, step)
        time.sleep(0.01)
    print("trained")

ex.run(options={"--capture": "sys", "--beat-interval": "0.5"})
"""
#: psutil has its own way to each system, so it keeps the one to this.
MACOS = """
import os, psutil, resource, sys, time

def refuse_linux_files(event, arguments):
    is_access = event in ("open", "os.listdir", "os.scandir")
    if is_access and str(arguments[0]).startswith(("/proc", "/sys")):
        frame = sys._getframe(1)
        while frame and not frame.f_globals["__name__"].startswith(("psutil", "sacred_guard")):
            frame = frame.f_back
        if frame and frame.f_globals["__name__"].startswith("sacred_guard"):
            raise FileNotFoundError(2, "No such file or directory", arguments[0])

sys.addaudithook(refuse_linux_files)
del os.sched_getaffinity, os.sched_setaffinity, time.pthread_getcpuclockid, resource.RUSAGE_THREAD
del psutil.Process.cpu_affinity, psutil.Process.io_counters, psutil.Process.cpu_num
for name in ("O_TMPFILE", "memfd_create", "pidfd_open", "pipe2", "waitid", "posix_fadvise"):
    vars(os).pop(name, None)
"""
#: The libraries that come first choose their own way by `sys.platform`, which stays as it is.
WINDOWS = """
import multiprocessing.util, os, psutil, sacred, signal, subprocess, sys, time

del os.fork, os.register_at_fork, os.pread, os.pwrite, os.sched_getaffinity, os.sysconf
del os.getuid, os.geteuid, os.killpg, os.setsid, os.getpgid, os.nice, time.pthread_getcpuclockid
del signal.pthread_sigmask, signal.SIGKILL, signal.SIGHUP, signal.SIGUSR1, signal.SIGBUS
del time.clock_gettime
sys.modules.update(dict.fromkeys(["fcntl", "resource", "termios", "pwd", "pty"]))
"""
COMMAND = "import sys; from sacred_guard.cli import main; sys.exit(main(sys.argv[1:]))"


def test_without_the_calls_of_linux_a_run_is_still_guarded():
    done = execute(sys.executable, script(MACOS, "import sacred_guard.patch", EXPERIMENT, TRAINING))
    assert "sacred-guard" not in done.stderr and values_of("loss") == list(range(150))
    timeline = sacred_guard.check("runs/1").runs[0].timeline
    assert timeline.source == "journal" and timeline.snapshots and not timeline.problems
    assert all(window.cpu_wait is None for window in timeline.windows)


def test_where_it_cannot_work_it_warns_once_and_the_program_runs():
    ways_in = """
        import sacred_guard.patch
        from sacred_guard import GuardObserver
        ex.observers.append(GuardObserver())
        sacred_guard.update()
        assert list(sacred_guard.track(range(3))) == [0, 1, 2]
    """
    done = execute(sys.executable, script(WINDOWS, EXPERIMENT, ways_in, TRAINING))
    assert done.stderr.count("sacred-guard:") == 1 and "runs unguarded" in done.stderr
    assert values_of("loss") == list(range(150)) and not Path("runs/1/guard").exists()


def test_check_works_where_the_guard_cannot(mongod):
    command = sys.executable, script(WINDOWS, COMMAND), "check"
    done = execute(*command, ROOT / "tests/formats/v1/heartbeat", "--html", "page.html", code=1)
    assert "rewrites metrics.json" in done.stdout and Path("page.html").exists()
    assert "has no runs" in execute(*command, mongod.address, code=2).stderr
