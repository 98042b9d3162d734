"""Tells from the user's source which blocks a line lies in.

Gradient mode belongs to a thread, so no other thread or process can ask torch for it. Indentation
is enough to find the blocks, and parsing a large file would hold the GIL for long.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from . import user_code

_NO_GRAD = re.compile(r"(with |@).*\b(no_grad|inference_mode|set_grad_enabled\(False)\b")
_EVERY_SO_OFTEN = re.compile(r"""(el)?if\b[^"'#]*(["']\w+["'][^"'#]*)*%""")
_DEFINITION = re.compile(r"(async )?def ")


class Blocks(NamedTuple):
    no_grad: bool = False
    condition: int = 0  # The line of the innermost test such as `if step % 100 == 0`.


@functools.lru_cache(maxsize=2048)
def blocks_around(file: str, line: int) -> Blocks:
    """Describe the blocks around a line, within its function. `file` is a short name."""
    source = user_code.source_of(user_code.paths[file]) if file in user_code.paths else ""
    headers = list(_headers(source.split("\n", line)[:line]))
    return Blocks(
        any(_NO_GRAD.match(text) for _, text in headers),
        next((number for number, text in headers if _EVERY_SO_OFTEN.match(text)), 0),
    )


def _headers(lines: list[str]) -> Iterator[tuple[int, str]]:
    """Yield the lines that open the blocks around the last line, and its function's decorators."""
    limit, is_above_function, continued = float("inf"), False, ""
    for number in range(len(lines), 0, -1):
        text = lines[number - 1].strip()
        if not text or text.startswith("#"):
            continue
        indent = len(lines[number - 1]) - len(lines[number - 1].lstrip())
        if is_above_function:
            if not text.startswith("@"):
                return
            yield number, text
        elif indent < limit and not text.startswith(")"):
            yield number, f"{text} {continued}"
            limit, is_above_function, continued = indent, bool(_DEFINITION.match(text)), ""
            if not indent and not is_above_function:
                return
        elif continued or indent < limit:  # A header that is spread over several lines.
            continued = f"{text} {continued}"
