"""Caps the copy that tensorboardX keeps of every point of `add_scalars`.

Old points wait on disk for as long as the program does not look at `scalar_dict`. Once it does,
it gets a plain dict of plain lists, which the library goes on filling as it always has.
"""

from __future__ import annotations

import inspect
import json
import weakref
from types import SimpleNamespace
from typing import Any

from ...runtime.patches import Patches
from ...runtime.settings import Settings
from ...storage.history import History
from .stock import stock_function

_NAME = "scalar_dict"
_POINTS_IN_A_WRITE = 1000


class _UnseenPoints:
    """Stands in a writer's attributes for a `scalar_dict` that the program has not asked for."""

    def __init__(self) -> None:
        self.points: dict[str, Any] = {}
        self.is_seen = False

    def reveal(self) -> dict[str, Any]:
        self.is_seen = True
        for tag, points in list(self.points.items()):
            if type(points) is History:
                self.points[tag] = list(points)
        return self.points

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (), None, None, iter(self.points.items())


def _unseen_of(writer: object) -> _UnseenPoints | None:
    held = vars(writer).get(_NAME)
    return held if type(held) is _UnseenPoints and not held.is_seen else None


class _RevealingAttribute:
    """Reveals `scalar_dict` when it is read. The value stays where pickle and copy expect it."""

    def __get__(self, writer: object, owner: type) -> Any:
        if writer is None or _NAME not in vars(writer):
            raise AttributeError(f"{owner.__name__!r} object has no attribute {_NAME!r}")
        held = vars(writer)[_NAME]
        if type(held) is _UnseenPoints:
            held = vars(writer)[_NAME] = held.reveal()
        return held

    def __set__(self, writer: object, value: object) -> None:
        vars(writer)[_NAME] = value

    def __delete__(self, writer: object) -> None:
        self.__get__(writer, type(writer))
        del vars(writer)[_NAME]


def cap_scalar_dict(writer_class: Any, patches: Patches, settings: Settings) -> None:
    # Each point is a list of three, and a writer has many tags.
    keep = max(1, settings.history_items // 4)
    attribute = _RevealingAttribute()
    capped: list[weakref.ref[Any]] = []

    def create(original: Any, writer: Any, *args: Any, **kwargs: Any) -> None:
        original(writer, *args, **kwargs)
        if inspect.getattr_static(type(writer), _NAME, None) is attribute:  # Not a subclass's own.
            capped.append(weakref.ref(writer))
            vars(writer)[_NAME] = _UnseenPoints()

    def append(original: Any, writer: Any, tag: str, *args: Any) -> None:
        if unseen := _unseen_of(writer):
            if tag not in unseen.points:
                unseen.points[tag] = History(keep=keep, spill_dir=settings.spill_dir)
            writer = SimpleNamespace(scalar_dict=unseen.points)
        original(writer, tag, *args)

    def export(original: Any, writer: Any, path: Any) -> None:
        if unseen := _unseen_of(writer):
            _export(unseen.points, path)
            vars(writer)[_NAME] = _UnseenPoints()
        else:
            original(writer, path)

    def reveal_all() -> None:
        for reference in capped:
            getattr(reference(), _NAME, None)

    wrappers: dict[str, Any] = {
        "__init__": create,
        "_SummaryWriter__append_to_scalar_dict": append,
        "export_scalars_to_json": export,
    }
    if all(stock_function(writer_class, name) for name in wrappers):
        patches.replace(writer_class, _NAME, attribute)
        patches.on_undo(reveal_all)
        for name, wrapper in wrappers.items():
            patches.wrap(writer_class, name, wrapper)


def _export(points_by_tag: dict[str, Any], path: Any) -> None:
    """Write what `json.dump` would, without bringing all the points into memory."""
    with open(path, "w") as file:
        file.write("{")
        for position, (tag, points) in enumerate(points_by_tag.items()):
            file.write(f"{', ' * bool(position)}{json.dumps(tag)}: [")
            for start in range(0, len(points), _POINTS_IN_A_WRITE):
                some = points[start : start + _POINTS_IN_A_WRITE]
                file.write(", " * bool(start) + json.dumps(some)[1:-1])
            file.write("]")
        file.write("}")
