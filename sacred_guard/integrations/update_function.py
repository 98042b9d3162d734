"""Counts the calls of the function that the setting `update` names as updates."""

from __future__ import annotations

import functools
import inspect
import os
import sys
from types import FrameType, ModuleType
from typing import Any

from ..monitor.updates.clock import Trust
from ..runtime import lifetime
from ..runtime.boundary import Boundary, report_problem
from ..runtime.patches import Patches
from ..runtime.settings import LAUNCHED_VARIABLE, PROGRAM_VARIABLE, Settings
from ..stacks.frames import frames_from
from ._marks import mark
from ._traceable import preceded_by


class UpdateFunction:
    """Makes each call of MODULE:FUNCTION, or of MODULE:CLASS.METHOD, one update."""

    def __init__(self, patches: Patches, settings: Settings) -> None:
        self.module, _, self._name = settings.update.partition(":")
        self._patches, self._settings = patches, settings
        self._called = False
        patches.on_undo(lifetime.at_exit(self._report_if_unused))

    @property
    def is_in_main(self) -> bool:
        """Whether MODULE names the running script, which is never imported."""
        arguments = getattr(sys, "argv", [""])
        script = arguments[0]
        if script == "-m":  # Python has not yet put the module's file in its place.
            script = getattr(sys, "orig_argv", arguments)[-len(arguments)]
        scripts = {script, os.environ.get(PROGRAM_VARIABLE, script)}
        files = set(map(os.path.basename, scripts))
        modules = {file.removesuffix(".py") for file in files}
        return self.module in {"__main__", *scripts, *files, *modules}

    def patch(self, module: ModuleType) -> bool:
        """Wrap the function, or return False if the module does not have it yet."""
        *path, name = self._name.split(".")
        try:
            owner = functools.reduce(getattr, path, module)
            stored = inspect.getattr_static(owner, name)
        except AttributeError:
            return False
        if isinstance(stored, (staticmethod, classmethod)):
            marked: Any = type(stored)(preceded_by(self, stored.__func__))
        else:
            marked = preceded_by(self, getattr(owner, name))
        self._patches.replace(owner, name, marked)
        return True

    def patch_main_once_defined(self) -> None:
        """Trace the top level of the script until it has defined the function."""
        if self.patch(sys.modules["__main__"]) or sys.gettrace():  # A debugger keeps its place.
            return

        def on_line(frame: FrameType, event: str, argument: object) -> Any:
            done = True
            with Boundary("looking for the update function"):
                done = self.patch(sys.modules["__main__"])
            if done:
                sys.settrace(None)
                frame.f_trace = None
            return None if done else on_line

        for frame in filter(_is_script, frames_from(sys._getframe())):
            frame.f_trace = on_line
        sys.settrace(lambda frame, *_: on_line if _is_script(frame) else None)

    def __call__(self) -> None:
        self._called = True
        if self._patches.active:
            mark(self._settings, Trust.MARKED, self._name)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as a call that does nothing, since cloudpickle copies a script's classes whole."""
        return functools.partial, (int,)

    def _report_if_unused(self) -> None:
        pid = str(os.getpid())
        if not self._called and os.environ.get(LAUNCHED_VARIABLE, pid) == pid:
            report_problem(
                "update", f"update={self._settings.update} was never called in this process"
            )


def _is_script(frame: FrameType) -> bool:
    return frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") == "__main__"
