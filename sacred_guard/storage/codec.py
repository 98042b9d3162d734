"""Converts plain data to JSON and back, with its types intact and with no way to run code."""

from __future__ import annotations

import base64
import json
import sys
from collections.abc import Callable
from typing import Any

from ..runtime.boundary import Ignoring

PLAIN = frozenset({float, int, str, bool, type(None)})


def is_tensor(value: object) -> bool:
    """Whether it is a tensor of torch. This imports nothing, and runs no code of the object."""
    return issubclass(type(value), getattr(sys.modules.get("torch"), "Tensor", ()))


def encode(items: list[Any], unknown: Callable[[Any], Any]) -> bytes:
    """Encode the items. `unknown` gives a stand-in for each object that cannot be carried."""
    np = sys.modules.get("numpy")  # Until it is loaded, there are no arrays.
    array, scalar = getattr(np, "ndarray", None), getattr(np, "generic", ())

    def tagged(value: Any) -> Any:
        kind = type(value)
        if kind in PLAIN:
            return value
        if kind is list or kind is tuple:
            members = value if PLAIN.issuperset(map(type, value)) else list(map(tagged, value))
            return members if kind is list else {"tuple": members}
        if kind is dict:
            return {"dict": [[tagged(key), tagged(item)] for key, item in value.items()]}
        if kind is bytes:
            return {"bytes": base64.b64encode(value).decode()}
        if (kind is array or issubclass(kind, scalar)) and value.dtype.kind in "biufc":
            form = [value.dtype.str, value.shape, tagged(value.tobytes())]
            return {"array" if kind is array else "scalar": form}
        if is_tensor(value) and kind.__name__ == "Tensor":
            # numpy has no form for some tensors, such as bfloat16 and sparse ones.
            with Ignoring(TypeError, RuntimeError):
                return {"tensor": [tagged(value.detach().cpu().numpy()), str(value.device)]}
        return {"unknown": unknown(value)}

    return json.dumps(tagged(items), separators=(",", ":")).encode()


def decode(data: bytes, unknown: Callable[[Any], Any]) -> list[Any]:
    def untagged(form: dict[str, Any]) -> Any:
        ((tag, content),) = form.items()
        if tag in ("array", "scalar"):
            dtype, shape, raw = content
            array = sys.modules["numpy"].frombuffer(raw, dtype).reshape(shape).copy()
            return array if tag == "array" else array[()]
        if tag == "tensor":
            return sys.modules["torch"].from_numpy(content[0]).to(content[1])
        builders: dict[str, Callable[[Any], Any]] = {"tuple": tuple, "dict": dict}
        return {**builders, "bytes": base64.b64decode, "unknown": unknown}[tag](content)

    items: list[Any] = json.loads(data, object_hook=untagged)
    return items
