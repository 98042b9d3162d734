"""`sacred-guard run` puts this folder first on PYTHONPATH, for the program and its children.

Any Python on the machine may run this file, so it keeps to what Python 2.7 understands, and
imports only what every interpreter has loaded by now.
"""

import os
import sys

_OLDEST_PYTHON = (3, 9)
#: This helper of multiprocessing's runs none of the program's code, so it is spared the imports.
_RESOURCE_TRACKER = "resource_tracker import"


def _tell_reporter(kind, text=""):
    # type: (str, str) -> None
    """Writes a message as `runtime/reporter_pipe.py` does, which this interpreter may lack."""
    message = " ".join([kind, str(os.getpid()), text]) + "\0"
    try:
        pipe = os.open(os.environ["SACRED_GUARD_REPORTER"], os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(pipe, vars(os).get("fsencode", bytes)(message))  # Python 2 has bytes already.
        finally:
            os.close(pipe)
    except (KeyError, OSError):  # There is no reporter, or it has gone.
        pass


def _guard():
    # type: () -> None
    try:
        if sys.version_info < _OLDEST_PYTHON:
            raise ImportError("the guard needs Python 3.9 or later")
        from sacred_guard.runtime.imports import OwnImports

        with OwnImports():
            from sacred_guard.runtime import reporter_pipe

            reporter_pipe.wait_for_verdict_at_exit()
            import sacred_guard.patch  # noqa: F401
    except Exception as error:
        _tell_reporter("unguarded", sys.executable + " runs unguarded: " + str(error)[:200])


_tell_reporter("started")
sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
# This module hides any other of its name, which is imported in its place. If there is none, or
# it is broken, `site` gets the same exception as it would without the guard.
_this_module = sys.modules.pop("sitecustomize")
try:
    import sitecustomize  # type: ignore[import-not-found]  # noqa: F401
finally:
    if _RESOURCE_TRACKER not in " ".join(getattr(sys, "orig_argv", ())):
        _guard()
