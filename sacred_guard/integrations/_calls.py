"""Times a logger's calls by tag and by the user's line, and feeds their steps to the clock."""

from __future__ import annotations

import functools
import inspect
import numbers
import os
import sys
import threading
from collections.abc import Callable
from time import perf_counter
from types import CodeType, FrameType
from typing import Any

from ..monitor import session
from ..monitor.updates.clock import Trust
from ..runtime.boundary import is_guards_own, report_error
from ..runtime.patches import Patches
from ..runtime.settings import Settings
from ..stacks.user_code import is_users
from . import _devices

#: Takes the seconds that a call lasted, its tag and its step.
Record = Callable[[float, Any, Any], None]

_TAG_NAMES = ("tag", "main_tag", "name", "key")
_STEP_NAMES = ("global_step", "step")
#: A program can put the step in its tags, so the labels that are remembered need a bound.
_LABELS_KEPT = 4096
#: Finding a call's line costs as much as a quick call. So after a method's first calls, its time
#: is given out in units, each to the call that completes it. The rest is carried over, so that no
#: order of calls favours one line, and each gets its true share.
_EXACT_CALLS, _UNIT_SECONDS = 1000, 1e-4
_is_users_file: dict[str, bool] = {}


class _Outermost(threading.local):
    #: The name of the timed method that this thread is in, if any.
    method = ""


outermost = _Outermost()


def time_calls(
    patches: Patches,
    settings: Settings,
    owner: Any,
    method: str,
    title: str,
    skip: Callable[[], bool] | None = None,
    *,
    reads_tensors: bool = False,
) -> Record:
    """Time each call of a method that logs. Of nested log calls, only the outermost counts.

    `title` names the library and its class. Returns the function that records a call, for a short
    path that times itself.
    """
    original = getattr(owner, method)
    parameters = list(inspect.signature(original).parameters)
    tag_at, tag_name = _find(parameters, _TAG_NAMES)
    step_at, step_name = _find(parameters, _STEP_NAMES)
    record = _recorder(title, method, settings, has_steps=bool(step_name))

    @functools.wraps(original)
    def timed(*args: Any, **kwargs: Any) -> Any:
        if outermost.method or not patches.active or (skip and skip()):
            return original(*args, **kwargs)
        if reads_tensors:
            _devices.await_values(args, kwargs)
        began = perf_counter()
        try:
            outermost.method = method
            result = original(*args, **kwargs)
            outermost.method = ""
        except BaseException:  # Unlike `finally`, this also covers a signal at the line above.
            outermost.method = ""
            raise
        tag = args[tag_at] if len(args) > tag_at else kwargs.get(tag_name)
        step = args[step_at] if len(args) > step_at else kwargs.get(step_name)
        record(perf_counter() - began, tag, step)
        return result

    patches.replace(owner, method, timed)
    return record


def _recorder(title: str, method: str, settings: Settings, *, has_steps: bool) -> Record:
    # Hashing a code object is slow, so its id is the key, and the value keeps that id in use.
    labels: dict[tuple[int, int, str | None], tuple[str, CodeType]] = {}
    known: Any = None
    source: Any = None
    fed, unplaced, exact_calls = session.fed, 0.0, 0

    def record(seconds: float, tag: Any, step: Any) -> None:
        nonlocal known, source, unplaced, exact_calls
        try:  # A `Boundary` would add a twentieth to the cost of `add_scalar`.
            if not fed or fed[0] is not known:
                labels.clear()
                recording = session.recording(settings)
                source = recording.clock.source(title, Trust.LOGGED) if has_steps else None
                known, unplaced, exact_calls = recording, 0, _EXACT_CALLS
            if type(tag) is not str:
                tag = str.__str__(tag) if issubclass(type(tag), str) else None
            unplaced += seconds
            if exact_calls or unplaced >= _UNIT_SECONDS:
                rest = 0 if exact_calls else unplaced % _UNIT_SECONDS
                seconds, unplaced, exact_calls = unplaced - rest, rest, max(0, exact_calls - 1)
                # A call that the interpreter made, as it does for `atexit`, has no caller.
                if frame := sys._getframe(1).f_back:
                    known.cutter.add_call(label_at(_users_frame(frame), tag), seconds)
            if not has_steps:
                return
            # This is `StepSource.mark` for a known tag, written out to save each point a call.
            if type(step) is int and tag in (steps := source.steps):
                steps[tag] = step
                if tag == source.lead:
                    source.tick(step)
            else:
                source.mark(tag or method, step if type(step) is int else _plain_step(step))
        except Exception as error:
            if not is_guards_own(error):
                raise
            report_error("timing a log call", error)

    def label_at(frame: FrameType, tag: str | None) -> str:
        key = id(frame.f_code), frame.f_lasti, tag
        if entry := labels.get(key):
            return entry[0]
        if len(labels) >= _LABELS_KEPT:
            labels.clear()
        shown_tag = "" if tag is None else f"{tag!r:.80}"
        line = f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
        label = f"{title}.{method}({shown_tag}) at {line}"
        known.note_call(label, frame)
        labels[key] = label, frame.f_code
        return label

    return record


def _find(parameters: list[str], names: tuple[str, ...]) -> tuple[int, str]:
    """Return the position and the name of the first of these parameters that the method has."""
    name = next((name for name in names if name in parameters), "")
    return parameters.index(name) if name else sys.maxsize, name


def _users_frame(frame: FrameType) -> FrameType:
    """Return the innermost frame of the user's own code, or else the outermost frame."""
    while frame.f_back is not None:
        file = frame.f_code.co_filename
        if file not in _is_users_file:
            _is_users_file[file] = is_users(frame.f_globals)
        if _is_users_file[file]:
            break
        frame = frame.f_back
    return frame


def _plain_step(step: Any) -> float | None:
    """Return a step as a float, or None for a tensor, since reading that could wait for a GPU."""
    return float(step) if issubclass(type(step), numbers.Real) else None
