"""What the heartbeat asks of each observer's destination."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...storage.changes.metrics import NewPoints
from ...storage.changes.output import OutputEdit


class Beat(NamedTuple):
    info: dict[Any, Any]
    captured_out: str
    time: datetime.datetime
    result: Any
    #: How long to search the old items of `info` for edits. Infinity asks for exact files now.
    verify_seconds: float
    last: bool


class Destination:
    """Where one observer's data goes. No method is called on the main thread after `__init__`."""

    #: Whether a beat runs the observer's own code, which is given the whole output.
    is_foreign = False

    def add_metrics(self, batch: Sequence[NewPoints]) -> None:
        raise NotImplementedError

    def add_output(self, edit: OutputEdit) -> None:
        """Take new output. A destination that takes the whole text at each beat need not."""

    def beat(self, beat: Beat) -> None:
        raise NotImplementedError

    def settle(self) -> None:
        """Wait until the last beat can be read where stock Sacred would have put it."""

    def still_serves(self) -> bool:
        """Whether the observer still writes here. The program may point it elsewhere."""
        return True

    def hand_back(self) -> None:
        """Leave everything as stock Sacred would have it now. `close` and `upload` follow."""

    def close(self) -> None:
        """Finish what is written locally."""

    def upload(self) -> None:
        """Finish what is sent elsewhere."""
