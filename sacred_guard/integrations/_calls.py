"""Times a logger's calls, and feeds their steps to the update clock."""

from __future__ import annotations

import inspect
import numbers
import sys
import threading
from collections.abc import Callable
from time import perf_counter
from typing import Any

from ..monitor import current
from ..monitor.clock import Trust
from ..runtime.boundary import Boundary
from ..runtime.patches import Patches
from ..runtime.settings import Settings
from ..storage.codec import is_tensor

_TAG_NAMES = ("tag", "main_tag", "name")
_STEP_NAMES = ("global_step", "step")
_timing = Boundary("timing a log call")


class _Nesting(threading.local):
    inside = False


_nesting = _Nesting()


def time_calls(
    patches: Patches,
    settings: Settings,
    owner: Any,
    method: str,
    title: str,
    skip: Callable[[], bool] | None = None,
) -> None:
    """Only the outermost call counts, when one logger calls another."""
    parameters = list(inspect.signature(getattr(owner, method)).parameters)
    tag_of, step_of = _argument(parameters, _TAG_NAMES), _argument(parameters, _STEP_NAMES)
    label, has_steps = f"{title}.{method}", any(name in parameters for name in _STEP_NAMES)

    def timed(original: Any, *args: Any, **kwargs: Any) -> Any:
        if _nesting.inside or (skip and skip()):
            return original(*args, **kwargs)
        if "torch.cuda" in sys.modules:
            with _timing:
                _await_gpu((*args, *kwargs.values()))
        _nesting.inside, began = True, perf_counter()
        try:
            return original(*args, **kwargs)
        finally:
            seconds, _nesting.inside = perf_counter() - began, False
            with _timing:
                recording, tag = current.recording(settings), tag_of(args, kwargs)
                name = f"{label}({tag!r:.80})" if isinstance(tag, str) else label
                recording.windows.add_call(name, seconds)
                if has_steps:
                    step = _plain_step(step_of(args, kwargs))
                    recording.clock.source(title, Trust.LOGGED).mark(
                        tag if isinstance(tag, str) else method, step
                    )

    patches.wrap(owner, method, timed)


def _argument(parameters: list[str], names: tuple[str, ...]) -> Callable[[Any, Any], Any]:
    name = next((name for name in names if name in parameters), "")
    position = parameters.index(name) if name else sys.maxsize
    return lambda args, kwargs: args[position] if len(args) > position else kwargs.get(name)


def _plain_step(step: Any) -> Any:
    """None for a tensor, whose calls are counted instead: reading it could wait for a GPU."""
    return float(step) if type(step) is not int and isinstance(step, numbers.Real) else step


def _await_gpu(arguments: tuple[Any, ...]) -> None:
    """The call is about to wait for the GPU's queued work, which is training and not logging."""
    for value in arguments:
        if type(value) is dict:
            _await_gpu(tuple(value.values()))
        elif type(value) not in (str, int, float) and is_tensor(value) and value.is_cuda:
            sys.modules["torch"].cuda.current_stream(value.device).synchronize()
            return
