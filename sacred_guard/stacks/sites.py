"""Reduces a stack to one `Site`. The stack may come from this process or from outside it."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Iterable, Sequence

from ..model.recorded.places import Frame, Site
from ..runtime.libraries import is_guard, is_logger
from .frames import Call
from .purposes import purpose_of

_MAX_CALLERS = 5
# The guard's frames in these modules only pass the user's own work through.
_GUARDS_PASS_THROUGH = (
    "sacred_guard.runtime.patches",
    "sacred_guard.integrations._marks",
    "sacred_guard.integrations.library_use",
    "sacred_guard.integrations.progress_bars",
    "sacred_guard.integrations.threads",
    "sacred_guard.integrations._traceable",
)
_GUARDS_WAIT_FOR_DEVICE = "sacred_guard.integrations._devices"
# These run the user's captured functions, or make the write that a print would make without Sacred.
_SACREDS_PASS_THROUGH = ("sacred.config", "sacred.random", "sacred.stdout_capturing")
_WRAPPER = re.compile(r"wrap|_call_impl|decorat|^inner$|^_?call(ed|_fn)?$|^<|^_use_grad")
#: Where a stack passes through several of these, the first one names its kind.
_MODULE_KINDS = {
    "subprocess": r"subprocess",
    "communication": r"torch\.distributed|torch\.nn\.parallel|horovod|mpi4py",
    "environment": r"gym|gymnasium|pettingzoo|dm_env|dm_control|envpool|.*\.vec_env",
    "data": r"torch\.utils\.data|tensorflow\.python\.data",
    "io": r"torch\.serialization|numpy\.lib\._?npyio(_impl)?|pickle|shutil|zipfile|gzip|h5py",
    "learner": r"torch|jax|tensorflow|keras|flax",
}
_WAITING_PACKAGES = ("multiprocessing", "concurrent", "threading", "queue", "selectors", "joblib")
_WAITING = re.compile(r"_?(wait|recv|send|poll|select|get|put|join|acquire|result|retrieve)(_|$)")
_HINTS = {
    # `evaluate_actions` is the usual name for a part of PPO's learning.
    "evaluation": re.compile(r"(?!.*_actions?$).*[./_](eval(uat\w+)?|valid(at\w+)?|test)(_\w*)?$"),
    "environment": re.compile(r".*(env.*[._/](step|reset)\b|(step|reset)_env|rollout|collect)"),
    "saving": re.compile(r".*[./_](\w*checkpoint\w*|(save|dump|sync|upload)(_\w*)?)$"),
}


def site_of(stack: Sequence[Call]) -> Site | None:
    """Return the site of a stack, innermost first, or None in a call that the guard times."""
    stack = [call for call in stack if not call.module.startswith(_GUARDS_PASS_THROUGH)]
    depth = _depth_of_line_to_name(stack)
    if depth is None:
        return None
    if guards := [call.module for call in stack[: depth + 1] if is_guard(call.module)]:
        is_awaiting = _GUARDS_WAIT_FOR_DEVICE in guards and stack[depth].is_users
        line = site_of(stack[depth:]) if is_awaiting else None
        return line and as_device_wait(line)
    libraries = [call for call in reversed(stack[: depth + 1]) if not call.is_users]
    called = [call for call in libraries if not call.in_loop] or libraries
    around = [call for call in stack[depth:] if not call.in_loop]
    waits = _is_wait(stack[0])
    kind = _kind(called, around, waits)
    users = _users_frames(stack[depth:])
    own, *callers = users or [Frame(stack[depth].function, stack[depth].file, stack[depth].line)]
    return Site(
        kind,
        *own,
        callee=_callee(called, kind),
        callers=tuple(reversed(callers[:_MAX_CALLERS])),
        hint=_hint(around),
        waits=waits,
        for_log=kind != "logging" and any(call.for_log for call in stack[depth:]),
        purpose=purpose_of(stack),
    )


def as_device_wait(site: Site) -> Site:
    return site._replace(kind="device", callee="a wait for the device", for_log=False, waits=False)


def _depth_of_line_to_name(stack: Sequence[Call]) -> int | None:
    """Find the user's innermost frame, or else the innermost outside the standard library."""
    depths = [depth for depth, call in enumerate(stack) if call.is_users] or [
        depth for depth, call in enumerate(stack) if not _is_standard(call.module)
    ]
    return depths[0] if depths else None


def _is_standard(module: str) -> bool:
    return module.partition(".")[0] in getattr(sys, "stdlib_module_names", _WAITING_PACKAGES)


def _is_wait(innermost: Call) -> bool:
    in_package = innermost.module.partition(".")[0] in _WAITING_PACKAGES
    return in_package and bool(_WAITING.match(innermost.function))


def _kind(called: Iterable[Call], around: Iterable[Call], waits: bool) -> str:
    kinds = {kind_of_module(call.module) for call in called if not _is_private_logging(call)}
    # A library that calls the user's environment or dataset says what that code is for.
    outer = {kind_of_module(call.module) for call in around if not call.is_users}
    kinds |= outer & {"environment", "data", "io"}
    kind = next((kind for kind in ("logging", *_MODULE_KINDS) if kind in kinds), "code")
    return "waiting" if waits and kind in ("code", "learner") else kind


def _is_private_logging(call: Call) -> bool:
    """Whether it is a logger's private hook, as around a fork. A log call has a public name."""
    return call.function.startswith("_") and kind_of_module(call.module) == "logging"


def is_learning(call: Call) -> bool:
    is_learners = not call.is_users and kind_of_module(call.module) == "learner"
    return is_learners and call.function in ("backward", "step", "apply_gradients")


@functools.lru_cache(maxsize=2048)
def kind_of_module(module: str) -> str:
    if is_logger(module) and not module.startswith(_SACREDS_PASS_THROUGH):
        return "logging"
    kinds = (kind for kind, names in _MODULE_KINDS.items() if re.match(rf"({names})(\.|$)", module))
    return next(kinds, "code")


def _callee(called: Sequence[Call], kind: str) -> str:
    """Name the outermost library function that is no wrapper, and a logger's library too."""
    names_library = kind in ("logging", "subprocess")
    for call in called:
        if not _WRAPPER.search(call.function):
            name = call.name.rpartition("<locals>.")[2]
            if not names_library:
                return name
            if kind_of_module(call.module) == kind:
                return f"{call.module.partition('.')[0]}{' ' if '.' in name else '.'}{name}"
    return ""


def _users_frames(stack: Sequence[Call]) -> list[Frame]:
    """Return the user's frames, with a comprehension or a lambda as part of its function."""
    frames: list[Frame] = []
    inner: Call | None = None
    for call in (call for call in stack if call.is_users):
        if inner and _is_part_of(inner, call):
            frames[-1] = frames[-1]._replace(function=call.function)
        else:
            frames.append(Frame(call.function, call.file, call.line))
        inner = call
    return frames


def _is_part_of(inner: Call, outer: Call) -> bool:
    if not inner.function.startswith("<") or inner.file != outer.file:
        return False
    if owner := inner.name.rpartition(".")[0].removesuffix(".<locals>"):
        return owner == outer.name
    # Before Python 3.11 a name does not say where it was defined, so the lines have to.
    return inner.function != "<module>" and 0 <= inner.line - outer.line <= 3


def _hint(calls: Iterable[Call]) -> str:
    found = {hint for call in calls if call.is_users for hint in _hints_in(call.file, call.name)}
    return next((hint for hint in _HINTS if hint in found), "")


@functools.lru_cache(maxsize=2048)
def _hints_in(file: str, name: str) -> list[str]:
    place = f"{file.removesuffix('.py')}/{name}".lower()
    return [hint for hint in _HINTS if _HINTS[hint].match(place)]
