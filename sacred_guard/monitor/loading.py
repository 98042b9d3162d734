"""Makes it safe to import the monitor's modules on one of its own threads."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager

from ..runtime import lifetime, threads
from ..runtime.imports import OwnImports

_LONGEST_WAIT_SECONDS = 5.0

_importing: set[object] = set()


@contextmanager
def late_imports() -> Iterator[None]:
    """Holds forks back: a child forked in mid-import would hang when it asks for that module."""
    token = object()
    try:
        _importing.add(token)
        with OwnImports():
            yield
    finally:
        _importing.discard(token)
        threads.stay_unlisted()


def _wait_for_imports() -> None:
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    while _importing and time.monotonic() < deadline:
        time.sleep(0.002)


lifetime.before_fork(_wait_for_imports)
lifetime.after_fork(_importing.clear)
