"""Works out whose code py-spy's frames are, from nothing but the paths of their files."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import os
import re
from collections.abc import Iterable
from pathlib import Path

from .. import integrations  # noqa: F401  (It declares which modules are loggers.)
from ..model.recorded.places import Site
from ..model.recorded.silence import ThreadState
from ..runtime.libraries import is_guard, is_logger
from ..stacks import standing, user_code
from ..stacks.device_waits import can_be_a_wait
from ..stacks.frames import Call
from ..stacks.loops import Place
from ..stacks.sites import site_of
from .spy import SpiedFrame, Stack

_INSTALLED = re.compile(r".*/(?:site|dist)-packages/(.*)|.*/lib(?:64)?/python3[^/]*/(.*)")
_FROZEN = re.compile(r"<frozen (.*)>")
#: The system gives a process's start to about a second.
_SLACK_SECONDS = 2


@functools.cache
def module_of(path: str) -> str:
    """Name the installed or standard module in this file, or return "" for any other file."""
    if frozen := _FROZEN.fullmatch(path):
        return frozen[1]
    if not (installed := _INSTALLED.fullmatch(path)):
        return ""
    inner = installed[1] or installed[2]
    return inner.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def is_in(frame: SpiedFrame, *modules: str) -> bool:
    """Say whether the frame is of one of these modules, or of one below them."""
    return f"{module_of(frame.path)}.".startswith(tuple(f"{module}." for module in modules))


def is_calling(stack: Stack, *modules: str) -> bool:
    """Say whether the user's innermost line has called into one of these modules."""
    libraries = itertools.takewhile(lambda frame: module_of(frame.path), stack)
    return any(is_in(frame, *modules) for frame in libraries)


class Program:
    """Turns the stacks of the watched process into sites, and quotes its lines."""

    def __init__(
        self, folder: str, started: float, main_stacks: Iterable[Stack], *, uses_gpu: bool = False
    ) -> None:
        self._folder, self._started, self._uses_gpu = folder, started, uses_gpu
        self._package = _installed_program(next(filter(None, main_stacks), ()))

    def site_of(self, stack: Stack) -> Site | None:
        return site_of([self._call(frame) for frame in stack])

    def places_of(self, stack: Stack) -> list[Place]:
        """Return the user's frames, outermost first."""
        return [
            Place(os.path.join(self._folder, frame.path), frame.function, frame.line)
            for frame in reversed(_own_part(stack))
            if self._call(frame).is_users
        ]

    def state_of(self, name: str, stack: Stack, *, writes_output: bool = False) -> ThreadState:
        calls = [self._call(frame) for frame in _own_part(stack)]
        state = standing.state_of(name, calls, writes_output=writes_output)
        is_quotable = state.site and self.sources_of([state.site])
        return state if is_quotable else dataclasses.replace(state, source="")

    def can_wait_for_device(self, site: Site, stack: Stack, *, is_running: bool) -> bool:
        innermost = self._call(stack[0])
        return can_be_a_wait(site, innermost, lambda: self._uses_gpu, lambda: is_running)

    def sources_of(self, sites: Iterable[Site]) -> dict[tuple[str, int], str]:
        """Quote the sites' lines, but not from files that were edited since the process began."""
        sources: dict[tuple[str, int], str] = {}
        for site in sites:
            for _, file, line in (site.frame, *site.callers):
                path = user_code.paths.get(file, "")
                if os.path.isfile(path) and os.path.getmtime(path) < self._started + _SLACK_SECONDS:
                    lines = user_code.lines_around(file, line)
                    sources |= {(file, number): text for number, text in lines.items()}
        return sources

    def _call(self, frame: SpiedFrame) -> Call:
        module, file = module_of(frame.path), os.path.basename(frame.path)
        if module:
            is_users = module.partition(".")[0] == self._package
        else:  # Generated code, such as a dataclass's, has a name like <string>.
            is_users = not frame.path.startswith("<")
        if is_users:
            file = user_code.short_name(os.path.join(self._folder, frame.path))
        return Call(module or "__main__", file, frame.name, frame.line, is_users)


def _own_part(stack: Stack) -> Stack:
    """Return a stack without the frames that a forked worker has kept from its parent."""
    return tuple(
        itertools.takewhile(
            lambda frame: frame.function != "_bootstrap" or not is_in(frame, "multiprocessing"),
            stack,
        )
    )


def _installed_program(stack: Stack) -> str:
    """Name the package started with -m or by its console script, which counts as user's code."""
    for frame in reversed(stack):
        if "-packages/" in frame.path:
            module = module_of(frame.path)
            return "" if is_logger(module) or is_guard(module) else module.partition(".")[0]
        if not module_of(frame.path) and Path(frame.path).parent.name != "bin":
            break
    return ""
