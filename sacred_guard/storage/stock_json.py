"""Values as stock Sacred writes them to JSON."""

from __future__ import annotations

import functools
import json
import math
from collections.abc import Sequence
from typing import Any

import jsonpickle
import jsonpickle.handlers
import msgspec
import numpy as np

from ..runtime.boundary import Ignoring
from .codec import PLAIN
from .history import History

_NUMBERS = {int, float}
_NUMPY_SCALARS = (np.float64, np.float32, np.int64, np.int32)
_unless_too_large = Ignoring(ValueError, OverflowError)
_dumps = json.JSONEncoder(separators=(",", ":")).encode


class _HistoryAsList(jsonpickle.handlers.BaseHandler):  # type: ignore[misc]
    def flatten(self, obj: History[Any], data: object) -> list[Any]:
        return [self.context.flatten(item, reset=False) for item in obj]


jsonpickle.handlers.register(History, _HistoryAsList)


def flatten(value: Any) -> Any:
    """The plain data that Sacred makes of a value. Importing Sacred adds its numpy handlers."""
    return json.loads(jsonpickle.encode(value, keys=True))


def document(value: Any) -> bytes:
    """The content of a whole file, with the very bytes that Sacred would write."""
    return json.dumps(flatten(value), sort_keys=True, indent=2).encode()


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
    kinds = set(map(type, values))
    if kinds <= _NUMBERS:
        with _unless_too_large:
            # msgspec is several times faster, but it would write NaN and infinity as null.
            if b"null" not in (encoded := msgspec.json.encode(values)):
                return encoded[1:-1]
    if kinds <= PLAIN:
        with Ignoring(ValueError):  # Python refuses to print an integer of thousands of digits.
            return _dumps(values)[1:-1].encode()
    return ",".join(map(_piece_or_repr, values)).encode()


def _piece_or_repr(value: Any) -> str:
    # Pickling runs the value's own code, and one bad value must not lose the rest.
    with Ignoring(Exception):
        return piece(value)
    return _dumps(object.__repr__(value))


def key(name: Any) -> str:
    """The text of a dict's key. That of an enum of strings is its value, unlike its `str()`."""
    if isinstance(name, str) and not name.startswith("json://"):
        return str.__str__(name)
    return str(next(iter(flatten({name: None}))))
