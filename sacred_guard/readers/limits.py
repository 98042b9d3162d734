"""Reads files within the stated limits, and names the cause when it cannot."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..units import size

#: For a file that is parsed whole. Event files are streamed, and have no limit.
MOST_FILE_BYTES = 2_000_000_000
MOST_EVENT_BYTES = 1 << 30
MOST_FOLDER_DEPTH = 12
MOST_NESTING = 200

_TOKENS = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|[\[\]{}]')


def require_readable(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path.name} is not a regular file")
    if path.stat().st_size > MOST_FILE_BYTES:
        raise InputError(
            f"{path.name} has {size(path.stat().st_size)}, past the limit of "
            f"{size(MOST_FILE_BYTES)}"
        )


def read_text(path: Path) -> str:
    require_readable(path)
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if text.count("\0", 0, 64) > 8 and text[:64].strip("\0"):
        raise InputError(f"{path.name} is binary or UTF-16: save it as UTF-8 text")
    return text


def read_json(path: Path) -> tuple[Any, bool]:
    """The content, and whether the file was cut short, in which case it is what came before."""
    text = read_text(path).rstrip("\0")
    try:
        try:
            return json.loads(text), False
        except json.JSONDecodeError as error:
            near_the_end = (
                "\n" not in text[error.pos : error.pos + 4096].strip()
                and len(text) - error.pos < 4096
            )
            if not near_the_end or error.msg == "Extra data":
                raise
            return json.loads(_closed(text)), True
    except RecursionError:
        raise InputError(f"{path.name} is nested more than {MOST_NESTING} levels deep") from None
    except ValueError as error:
        raise InputError(f"{path.name} is not valid JSON: {error}") from None


def _closed(text: str) -> str:
    """Cut back to the last whole member, and close what is still open there."""
    closers: list[str] = []
    kept, kept_closers, position = 0, "", 0
    for token in _TOKENS.finditer(text + '"'):
        if (comma := text.rfind(",", position, token.start())) >= 0:
            kept, kept_closers = comma, "".join(closers)
        position = token.end()
        if token[0] in "[{":
            closers.append("]" if token[0] == "[" else "}")
            if len(closers) > MOST_NESTING:
                raise RecursionError
        elif token[0] in "]}" and closers:
            closers.pop()
            kept, kept_closers = position, "".join(closers)
    if not kept and text.strip() and not text.lstrip().startswith("{"):
        raise ValueError("it does not begin as a JSON object does")
    return text[:kept] + kept_closers[::-1] if kept else "{}"
