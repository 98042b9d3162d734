"""Encodes values as stock Sacred writes them to JSON."""

from __future__ import annotations

import functools
import json
import math
from collections.abc import Sequence
from typing import Any

import msgspec

from ...runtime.boundary import Ignoring
from ..codec import PLAIN
from ..history import History

_NUMBERS = {int, float}
_unless_too_large = Ignoring(ValueError, OverflowError)
_dumps = json.JSONEncoder(separators=(",", ":")).encode


@functools.cache
def pickler() -> Any:
    """Return jsonpickle, which Sacred has loaded, after teaching it that a History is a list."""
    import jsonpickle.handlers

    class HistoryAsList(jsonpickle.handlers.BaseHandler):  # type: ignore[misc]
        def flatten(self, obj: History[Any], data: object) -> list[Any]:
            return [self.context.flatten(item, reset=False) for item in obj]

    jsonpickle.handlers.register(History, HistoryAsList)
    return jsonpickle


def flatten(value: Any) -> Any:
    """Return the plain data that Sacred makes of a value."""
    return json.loads(pickler().encode(value, keys=True))


def document(value: Any) -> bytes:
    """Return a whole file, with the very bytes that Sacred would write."""
    return json.dumps(flatten(value), sort_keys=True, indent=2).encode()


def piece(value: Any) -> str:
    """Encode a part of a file, without `py/id` references, whose numbers depend on the rest."""
    if type(value) in PLAIN:
        return _dumps(value)
    if type(value) in _around_numbers() and math.isfinite(value):
        before, _, after = _around_numbers()[type(value)]
        return f"{before}{value.item()!r}{after}"
    return _pickled(value)


def _pickled(value: Any) -> str:
    return str(pickler().encode(value, keys=True, make_refs=False, separators=(",", ":")))


@functools.cache
def _around_numbers() -> dict[type, tuple[str, str, str]]:
    """Return the text that jsonpickle puts around the number, for each usual numpy scalar.

    jsonpickle takes 25 µs for such a scalar, although only the number differs between two.
    """
    import numpy as np

    examples = [kind(12345) for kind in (np.float64, np.float32, np.int64, np.int32)]
    return {type(each): _pickled(each).partition(repr(each.item())) for each in examples}


def items(values: Sequence[Any]) -> bytes:
    """Encode the members of a list, without its brackets."""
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
    """Return the text of a dict's key. For an enum of strings that is its value."""
    if isinstance(name, str) and not name.startswith("json://"):
        return str.__str__(name)
    return str(next(iter(flatten({name: None}))))
