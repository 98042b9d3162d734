"""Values as stock Sacred writes them to JSON."""

from __future__ import annotations

import functools
import json
import math
from collections.abc import Sequence
from typing import Any

import jsonpickle
import jsonpickle.handlers
import numpy as np
import sacred.serializer

from .codec import PLAIN
from .history import History

_NUMPY_SCALARS = (np.float64, np.float32, np.int64, np.int32)
_dumps = json.JSONEncoder(separators=(",", ":")).encode


class _HistoryAsList(jsonpickle.handlers.BaseHandler):  # type: ignore[misc]
    def flatten(self, obj: History[Any], data: object) -> list[Any]:
        return [self.context.flatten(item, reset=False) for item in obj]


jsonpickle.handlers.register(History, _HistoryAsList)


def document(value: Any) -> bytes:
    """A whole file, to the byte."""
    return json.dumps(sacred.serializer.flatten(value), sort_keys=True, indent=2).encode()


def piece(value: Any) -> str:
    """A part of a file. It has no `py/id` references, whose numbers depend on the rest."""
    if type(value) in PLAIN:
        return _dumps(value)
    if type(value) in _NUMPY_SCALARS and math.isfinite(value):
        before, _, after = _around_number(value.dtype)
        return f"{before}{value.item()!r}{after}"
    return _pickled(value)


def _pickled(value: Any) -> str:
    return str(jsonpickle.encode(value, keys=True, make_refs=False, separators=(",", ":")))


@functools.cache
def _around_number(dtype: Any) -> tuple[str, str, str]:
    """jsonpickle takes 25 µs for a numpy scalar, and only the number differs between two."""
    example = dtype.type(12345)
    return _pickled(example).partition(repr(example.item()))


def items(values: Sequence[Any]) -> bytes:
    """The members of a list, without its brackets."""
    if PLAIN.issuperset(map(type, values)):
        return _dumps(values)[1:-1].encode()
    return ",".join(map(_piece_or_repr, values)).encode()


def _piece_or_repr(value: Any) -> str:
    try:
        return piece(value)
    except Exception:  # Pickling runs the value's own code. One bad value must not lose the rest.
        return _dumps(object.__repr__(value))


def key(name: Any) -> str:
    return str(name) if isinstance(name, str) else f"json://{jsonpickle.encode(name, keys=True)}"
