"""Remembers which of the user's lines started each thread, to name it if threads pile up."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from threading import Thread
from types import FrameType

from ..model.recorded.places import Frame
from .frames import frames_from
from .user_code import is_users, short_name

#: By a thread's `ident`. The system uses those again, so this grows only with the live threads.
_started_at: dict[int | None, tuple[str, str, int] | None] = {}
_MAX_THREADS = 4_096


def note(thread: Thread, caller: FrameType) -> None:
    """Remember the innermost of the user's lines from `caller` outwards, or that there is none."""
    if len(_started_at) >= _MAX_THREADS:
        _started_at.clear()
    frame = next((each for each in frames_from(caller) if is_users(each.f_globals)), None)
    place = frame and (frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno)
    _started_at[_ident_of(thread)] = place


def commonest_line(threads: Iterable[Thread]) -> Frame | None:
    """Return the line that started most of these threads, if the user's code started any."""
    places = Counter(filter(None, (_started_at.get(_ident_of(each)) for each in threads)))
    for (function, path, line), _ in places.most_common(1):
        return Frame(function, short_name(path), line)
    return None


def _ident_of(thread: Thread) -> int | None:
    return vars(thread).get("_ident")  # A subclass may have put its own code behind `ident`.
