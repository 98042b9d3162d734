"""Samples the training thread's stack, and reduces each sample to one `Site`."""

from __future__ import annotations

import operator
import os
import re
import sys
import threading
import time
from types import CodeType, FrameType
from typing import NamedTuple

from ..model import Site
from ..runtime.libraries import is_guard, is_logger
from .frames import frames_from, frames_of
from .user_code import is_users

#: Longer than Python's switch interval, so that the sampler is awake in time.
LEAD_SECONDS = 0.006
_QUICK_SWITCH_SECONDS = 0.0002
_MOST_CODES, _MOST_STACKS = 20_000, 500
_code_of = operator.attrgetter("f_code")

# The guard's frames in these modules only pass the user's own work through.
_PASS_THROUGH = {"sacred_guard.runtime.patches", "sacred_guard.integrations.loops"}
# These run the user's captured functions, or make the write that a print would make without Sacred.
_SACREDS_PASS_THROUGH = ("sacred.config", "sacred.random", "sacred.stdout_capturing")
_PLUMBING = re.compile(r"wrap|_call_impl|decorat|^inner$|^_?call(ed|_fn)?$|^<|^_use_grad")
_MODULE_KINDS = {
    "communication": r"torch\.distributed|torch\.nn\.parallel|horovod|mpi4py",
    "environment": r"gym|gymnasium|pettingzoo|dm_env|dm_control|envpool|.*\.vec_env",
    "data": r"torch\.utils\.data|tensorflow\.python\.data",
    "io": r"torch\.serialization|numpy\.lib\._?npyio(_impl)?|pickle|shutil|zipfile|gzip|h5py",
    "learner": r"torch|jax|tensorflow|keras|flax",
}
# `evaluate_actions` is the usual name for a part of PPO's learning.
_EVALUATION = re.compile(r"(?!.*_actions?$)(^|.*_)(eval(uat\w+)?|valid(at\w+)?|test)(_|$)")
_ENVIRONMENT = re.compile(r"env.*[._/](step|reset)\b|(step|reset)_env|rollout|collect", re.I)
_SAVING = re.compile(r"checkpoint|(^|_)(save|dump|sync|upload)(_|$)")


class _Code(NamedTuple):
    code: CodeType  # Held, so that its id is not reused.
    owner: str  # user, library, guard or nobody
    kind: str


class StackSampler:
    def __init__(self) -> None:
        self._codes: dict[int, _Code] = {}
        self._stacks: dict[tuple[int, ...], tuple[int, Site] | None] = {}  # By ids of codes.
        self._loop: set[int] = set()
        self._interval_to_restore: float | None = None
        #: The user's functions that have been seen running.
        self.functions: dict[str, CodeType] = {}

    def note_loop(self, frame: FrameType | None) -> None:
        """Frames that are there between updates are the loop itself, and explain nothing."""
        loop = {id(each.f_code) for each in frames_from(frame)}
        if loop != self._loop:
            self._loop, self._stacks = loop, {}

    def sample_at(self, moment: float, thread: int) -> Site | None:
        """Wait for the moment, which must be `LEAD_SECONDS` away at most, and look.

        A waiting thread gets the GIL when its holder lets go, or after the switch interval. So
        stretches of Python shorter than that would never be seen, and the next native call would
        take their blame. The interval is therefore short during this one wait.
        """
        if (left := moment - time.perf_counter()) > 0:
            self._interval_to_restore = sys.getswitchinterval()
            sys.setswitchinterval(_QUICK_SWITCH_SECONDS)
            time.sleep(left)
        frames = frames_of(thread)
        self.restore_interval()
        return self.site_of(frames)

    def restore_interval(self) -> None:
        interval, self._interval_to_restore = self._interval_to_restore, None
        if interval and sys.getswitchinterval() <= _QUICK_SWITCH_SECONDS:
            sys.setswitchinterval(interval + 1e-7)  # It is cut down to whole microseconds.

    def site_of(self, frames: list[FrameType]) -> Site | None:
        """None if the thread is in a call that the guard times, or in none of the user's code."""
        # Between two samples the caches go cold, so the less code runs here the better.
        stack = tuple(map(id, map(_code_of, frames)))
        if stack not in self._stacks:
            if len(self._stacks) > _MOST_STACKS or len(self._codes) > _MOST_CODES:
                self._stacks, self._codes = {}, {}
            self._stacks[stack] = self._reduce(frames)
        if not (found := self._stacks.get(stack)):
            return None
        depth, (kind, function, file, _, callee, *_) = found
        return Site(kind, function, file, frames[depth].f_lineno or 0, callee)

    def _reduce(self, frames: list[FrameType]) -> tuple[int, Site] | None:
        """The depth of the user's innermost frame, and its site without the line."""
        codes = [self._codes.get(id(frame.f_code)) or self._classify(frame) for frame in frames]
        library: list[_Code] = []
        depth, kinds = None, set()
        for position, code in enumerate(codes):
            if depth is not None:
                if (
                    code.kind in ("evaluation", "environment", "io")
                    and id(code.code) not in self._loop
                ):
                    kinds.add(code.kind)
            elif code.owner == "guard":
                return None
            elif code.owner == "user":
                depth = position
                if id(code.code) not in self._loop:
                    kinds.add(code.kind)
            elif code.owner == "library":
                library.append(code)
        if depth is None:
            return None
        library.reverse()
        called = [code for code in library if id(code.code) not in self._loop] or library
        kinds.update(code.kind for code in called)
        kind = next((k for k in ("logging", "evaluation", *_MODULE_KINDS) if k in kinds), "code")
        if kind == "logging":
            called = [code for code in called if code.kind == "logging"]
        names = (_name(code.code) for code in called if not _PLUMBING.search(code.code.co_name))
        function = _named_function([code.code for code in codes[depth:]])
        file = os.path.basename(function.co_filename)
        return depth, Site(kind, function.co_name, file, 0, next(names, ""))

    def describe(self, thread: threading.Thread) -> str:
        site = self.site_of(frames_of(thread.ident or 0))
        return f"{site.function} ({site.file})" if site else thread.name

    def _classify(self, frame: FrameType) -> _Code:
        code, module = frame.f_code, str(frame.f_globals.get("__name__"))
        if is_users(frame.f_globals):
            owner, kind = "user", "code"
            self.functions[code.co_name] = code
            if _ENVIRONMENT.search(f"{os.path.basename(code.co_filename)[:-3]}/{_name(code)}"):
                kind = "environment"
            elif _SAVING.search(code.co_name):
                kind = "io"
        elif is_guard(module):
            owner, kind = "nobody" if module in _PASS_THROUGH else "guard", "code"
        else:
            matches = (
                k for k, names in _MODULE_KINDS.items() if re.match(rf"({names})(\.|$)", module)
            )
            logs = is_logger(module) and not module.startswith(_SACREDS_PASS_THROUGH)
            owner, kind = "library", "logging" if logs else next(matches, "code")
        if kind in ("code", "environment") and _EVALUATION.match(code.co_name):
            kind = "evaluation"
        self._codes[id(code)] = _Code(code, owner, kind)
        return self._codes[id(code)]


def _named_function(stack: list[CodeType]) -> CodeType:
    """A comprehension or a lambda counts as part of the running function that contains it."""
    function = stack[0]
    for outer in stack[1:]:
        if not function.co_name.startswith("<"):
            break
        if any(constant is function for constant in outer.co_consts):
            function = outer
    return function


def _name(code: CodeType) -> str:
    return getattr(code, "co_qualname", code.co_name)
