"""BSON. A value is encoded once, as the user's client would, and is passed on unchanged."""

from __future__ import annotations

import json
from typing import Any

import bson
from bson.codec_options import CodecOptions, DatetimeConversion

from ...runtime.boundary import Ignoring
from .. import stock_json

Document = dict[str, Any]

#: Decodes so that encoding gives the same bytes again: a UUID, for one, stays binary.
AS_STORED: CodecOptions[Document] = CodecOptions(
    datetime_conversion=DatetimeConversion.DATETIME_AUTO
)
#: The server's limit, less some room for the command around the document.
LARGEST_BYTES = 16 * 2**20 - 1024


def decode(data: bytes) -> Document:
    return bson.decode(data, AS_STORED)


def encode(document: Document, options: CodecOptions[Any] = AS_STORED) -> bytes:
    """A value that BSON cannot hold, on which Sacred would give up, is stored in another form."""
    return _encoded(document, options) or bson.encode(_storable(document, options), False, options)


def size_of(document: Document) -> float:
    """Infinite if BSON cannot hold it."""
    return len(_encoded(document, AS_STORED)) or float("inf")


def _encoded(document: Document, options: CodecOptions[Any]) -> bytes:
    with Ignoring(Exception):  # A type registry runs the user's code, which can raise anything.
        return bson.encode(document, False, options)
    return b""


def _storable(value: Any, options: CodecOptions[Any]) -> Any:
    """The value itself where BSON can hold it, else its JSON form, else that form's text."""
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
