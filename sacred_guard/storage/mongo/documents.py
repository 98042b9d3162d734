"""Encodes a value as BSON once, as the user's client would, and passes it on unchanged."""

from __future__ import annotations

import functools
import json
from typing import TYPE_CHECKING, Any

from ...runtime.boundary import Ignoring
from ..changes import stock_json

Document = dict[str, Any]

if TYPE_CHECKING:
    from pymongo import collection, database

    Collection = collection.Collection[Document]
    Database = database.Database[Document]
else:
    Collection = Database = Any

#: The server's limit, less some room for the command around the document.
LARGEST_BYTES = 16 * 2**20 - 1024


@functools.cache
def bson() -> Any:
    """Return the module, which must not be imported at install."""
    import bson

    return bson


@functools.cache
def as_stored() -> Any:
    """Return the codec options that keep a value's bytes: a UUID, for one, stays binary."""
    return bson().CodecOptions(datetime_conversion=bson().DatetimeConversion.DATETIME_AUTO)


def decode(data: bytes) -> Document:
    document: Document = bson().decode(data, as_stored())
    return document


def encode(document: Document, options: Any = None) -> bytes:
    """Encode a document, with another form for each value that BSON cannot hold."""
    options = options or as_stored()
    data = _encoded(document, options)
    return data or bson().encode(_storable(document, options), False, options)


def size_of(document: Document) -> float:
    """Return the size in BSON, which is infinite if BSON cannot hold the document."""
    return len(_encoded(document, as_stored())) or float("inf")


def _encoded(document: Document, options: Any) -> bytes:
    with Ignoring(Exception):  # A type registry runs the user's code, which can raise anything.
        return bytes(bson().encode(document, False, options))
    return b""


def _storable(value: Any, options: Any) -> Any:
    """Return the value if BSON can hold it, else its JSON form, else that form's text."""
    if _encoded({"": value}, options):
        return value
    if isinstance(value, dict):
        return {_storable_key(key): _storable(item, options) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_storable(item, options) for item in value]
    text = stock_json.items([value]).decode()
    return text if isinstance(value, (int, str)) else _storable(json.loads(text), options)


def _storable_key(key: Any) -> str:
    return stock_json.key(key).replace("\0", "\\0").encode(errors="backslashreplace").decode()
