"""Runs a function in a forked child, which is far cheaper than starting an interpreter."""

import os
import signal
import sys
import traceback


def in_child(folder, function, *arguments):
    """Returns the child's exit code, or minus the signal that ended it."""
    os.makedirs(folder, exist_ok=True)
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    code = 1
    try:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(120)  # A child that hangs must not hang the tests.
        os.chdir(folder)
        sys.stdout = open(os.devnull, "w", encoding="utf-8")  # noqa: SIM115
        function(*arguments)
        code = 0
    except BaseException:
        traceback.print_exc(file=sys.__stderr__)
    finally:
        os._exit(code)
