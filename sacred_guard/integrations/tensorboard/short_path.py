"""An `add_scalar` that encodes the plain case itself, and leaves all else to the library."""

from __future__ import annotations

import functools
import sys
import time
from collections.abc import Callable
from time import perf_counter
from typing import Any

from ...runtime.boundary import is_guards_own
from ...runtime.patches import Patches
from ...storage.events.appender import EventAppender
from ...storage.events.encoding import ScalarEncoder, scalar_encoder
from .._calls import Record, outermost
from .stock import stock_function

#: The libraries have their own ways with NaN, and with values that 32 bits cannot hold.
_MIN_VALUE, _MAX_VALUE = -3.4e38, 3.4e38
_MAX_STEP = 2**63 - 1


def shorten_add_scalar(
    patches: Patches,
    writer_class: type,
    record: Record,
    file_behind: Callable[[Any], EventAppender | None],
    keeps_tag: Callable[[str], object],
) -> None:
    """Put the short path in front of the class's `add_scalar`, which has to be timed already.

    `file_behind` gives a writer's file, unless somebody has replaced a method on the way to it.
    It may raise `AttributeError` for a writer that is closed, or is not made as the library's is.
    `keeps_tag` says whether the library would write a tag as it is.
    """
    original = stock_function(writer_class, "add_scalar")
    if original is None:
        return
    np = sys.modules["numpy"]  # Both libraries have imported it.
    value_types = {float, int, np.float32, np.float64, np.int32, np.int64}
    other_step_types = {type(None), np.int32, np.int64}

    @functools.lru_cache(4096)
    def encoder_of(tag: str) -> ScalarEncoder | None:
        return scalar_encoder(tag) if tag.isprintable() and keeps_tag(tag) else None

    @functools.wraps(original)
    def add_scalar(
        self: Any,
        tag: Any,
        scalar_value: Any,
        global_step: Any = None,
        walltime: Any = None,
        *more: Any,
        **options: Any,
    ) -> None:
        began = perf_counter()
        step = global_step
        if type(step) is not int and type(step) in other_step_types:
            step = int(step or 0)
        try:
            file = file_behind(self)
        except AttributeError as error:
            if not is_guards_own(error):
                raise
            file = None
        if (
            file
            and not (more or options)
            and type(scalar_value) in value_types
            and _MIN_VALUE < scalar_value < _MAX_VALUE
            and type(step) is int
            and 0 <= step <= _MAX_STEP
            and (walltime is None or type(walltime) is float)
            and type(tag) is str
            and (encode := encoder_of(tag))
        ):
            at = time.time() if walltime is None else walltime
            ended = file.write(encode(scalar_value, step, at), began)
            if patches.active and not outermost.method:
                record(ended - began, tag, global_step)
        else:
            original(self, tag, scalar_value, global_step, walltime, *more, **options)

    patches.replace(writer_class, "add_scalar", add_scalar)
