"""Cheap checksums that tell whether values have changed since they were saved."""

from __future__ import annotations

import marshal
import pickle
import zlib
from typing import Any

from ..codec import is_tensor

# This version writes no back-references, so a list's bytes are its items' bytes in a row.
_MARSHAL_VERSION = 2
_LIST_HEADER_BYTES = 5


def fingerprint(items: list[Any], so_far: int = 0) -> int:
    """Checksum the items, continuing from the checksum of those before them."""
    try:
        data = marshal.dumps(items, _MARSHAL_VERSION)[_LIST_HEADER_BYTES:]
    except ValueError:
        data = b"".join(map(_bytes_of, items))
    return zlib.crc32(data, so_far)


def _bytes_of(item: Any) -> bytes:
    if is_tensor(item) and not item.is_inference():  # Reading it could wait for a GPU.
        return b"%d %d" % (id(item), item._version)
    try:
        return marshal.dumps(item, _MARSHAL_VERSION)
    except ValueError:
        try:
            return pickle.dumps(item)  # Only summed, never loaded.
        except Exception:  # Pickling runs the item's own code.
            return b"%d" % id(item)
