"""Makes it safe to import the monitor's modules on one of its own threads."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager

from ..runtime import lifetime

_LONGEST_WAIT_SECONDS = 5.0

_importing: set[object] = set()


@contextmanager
def forks_held_back() -> Iterator[None]:
    """A child that is forked in the middle of an import would hang when it asks for that module."""
    token = object()
    _importing.add(token)
    try:
        yield
    finally:
        _importing.discard(token)


def _wait_for_imports() -> None:
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    while _importing and time.monotonic() < deadline:
        time.sleep(0.002)


lifetime.before_fork(_wait_for_imports)
lifetime.after_fork(_importing.clear)
