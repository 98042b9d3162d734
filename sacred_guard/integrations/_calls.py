"""Times a logger's calls by tag and by the user's line, and feeds their steps to the clock."""

from __future__ import annotations

import functools
import inspect
import numbers
import os
import sys
import threading
from collections.abc import Callable, Iterable
from time import perf_counter
from types import CodeType, FrameType
from typing import Any

from ..monitor import current
from ..monitor.clock import Trust
from ..monitor.user_code import is_users
from ..runtime.boundary import Boundary, is_guards_own, report_error
from ..runtime.patches import Patches
from ..runtime.settings import Settings

_TAG_NAMES = ("tag", "main_tag", "name", "key")
_STEP_NAMES = ("global_step", "step")
#: A program can put the step in its tags, so the labels that are remembered need a bound.
_LABELS_KEPT = 4096
_awaiting = Boundary("waiting for the GPU")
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
) -> None:
    """`title` names the library and its class. Only the outermost of nested log calls counts."""
    original = getattr(owner, method)
    record = _recorder(inspect.signature(original).parameters, title, method, settings)

    @functools.wraps(original)
    def timed(*args: Any, **kwargs: Any) -> Any:
        if outermost.method or not patches.active or (skip and skip()):
            return original(*args, **kwargs)
        if reads_tensors and _cuda_is_in_use():
            with _awaiting:
                _await_gpu((*args, *kwargs.values()))
        began = perf_counter()
        try:
            outermost.method = method
            result = original(*args, **kwargs)
        finally:
            outermost.method = ""
        try:  # A `Boundary` would add a tenth to the cost of `add_scalar`.
            record(perf_counter() - began, args, kwargs)
        except Exception as error:
            if not is_guards_own(error):
                raise
            report_error("timing a log call", error)
        return result

    patches.replace(owner, method, timed)


def _recorder(
    parameters: Iterable[str], title: str, method: str, settings: Settings
) -> Callable[[float, tuple[Any, ...], dict[str, Any]], None]:
    tag_at, tag_name = _find(list(parameters), _TAG_NAMES)
    step_at, step_name = _find(list(parameters), _STEP_NAMES)
    # Hashing a code object is slow, so its id is the key, and the value keeps that id in use.
    labels: dict[tuple[int, int, str | None], tuple[str, CodeType]] = {}
    known: Any = None
    source: Any = None

    def record(seconds: float, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        nonlocal known, source
        recording = current.recording(settings)
        if recording is not known:
            labels.clear()
            source = recording.clock.source(title, Trust.LOGGED) if step_name else None
            known = recording
        tag = args[tag_at] if len(args) > tag_at else kwargs.get(tag_name)
        if type(tag) is not str:
            tag = str.__str__(tag) if issubclass(type(tag), str) else None
        frame = sys._getframe(1).f_back or sys._getframe(1)
        if not _is_users_file.get(frame.f_code.co_filename):
            frame = _users_frame(frame)
        key = id(frame.f_code), frame.f_lasti, tag
        entry = labels.get(key)
        if entry is None:
            if len(labels) >= _LABELS_KEPT:
                labels.clear()
            entry = labels[key] = _label(f"{title}.{method}", tag, frame), frame.f_code
            recording.note_call(entry[0], frame)
        recording.windows.add_call(entry[0], seconds)
        if source:
            step = args[step_at] if len(args) > step_at else kwargs.get(step_name)
            source.mark(tag or method, step if type(step) is int else _plain_step(step))

    return record


def _find(parameters: list[str], names: tuple[str, ...]) -> tuple[int, str]:
    """The position and the name of the first of these parameters that the method has."""
    name = next((name for name in names if name in parameters), "")
    return parameters.index(name) if name else sys.maxsize, name


def _users_frame(caller: FrameType) -> FrameType:
    """The innermost frame of the user's own code, or the caller if the thread has none."""
    frame: FrameType | None = caller
    while frame is not None:
        file = frame.f_code.co_filename
        if file not in _is_users_file:
            _is_users_file[file] = is_users(frame.f_globals)
        if _is_users_file[file]:
            return frame
        frame = frame.f_back
    return caller


def _label(name: str, tag: str | None, frame: FrameType) -> str:
    shown_tag = "" if tag is None else f"{tag!r:.80}"
    return f"{name}({shown_tag}) at {os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"


def _plain_step(step: Any) -> float | None:
    """None for a tensor, whose calls are counted instead: reading it could wait for a GPU."""
    return float(step) if issubclass(type(step), numbers.Real) else None


def _cuda_is_in_use() -> bool:
    """Asking torch anything else about CUDA would initialise it."""
    return getattr(sys.modules.get("torch.cuda"), "_initialized", False)


def _await_gpu(arguments: Iterable[Any]) -> None:
    """The call is about to wait for the GPU's queued work, which is training and not logging."""
    torch = sys.modules["torch"]
    for value in arguments:
        if type(value) is dict:
            _await_gpu(list(value.values()))
        elif type(value) in (torch.Tensor, torch.nn.Parameter) and value.is_cuda:
            if not torch.cuda.is_current_stream_capturing():  # A wait would end the capture.
                torch.cuda.current_stream(value.device).synchronize()
            return
