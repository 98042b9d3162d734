"""A list that keeps its recent items in memory and the rest on disk."""

from __future__ import annotations

import functools
import operator
import sys
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, MutableMapping, MutableSequence
from typing import Any, TypeVar, overload

from ...runtime.boundary import Boundary
from ...runtime.settings import Settings
from .spill import Chunk

T = TypeVar("T")
M = TypeVar("M", bound=MutableMapping[Any, Any])


class History(MutableSequence[T]):
    """Behaves as a list, holding the last `keep` to `2 * keep` items in memory.

    Older items come back as copies, so assign to an index rather than changing such an item in
    place. Tensors come back without their graph. Objects other than numbers, text, bytes, arrays,
    tensors, and tuples, lists and dicts of these, stay in memory. Inserting or deleting among the
    older items rewrites all that follow.
    """

    def __init__(
        self, items: Iterable[T] = (), *, keep: int | None = None, spill_dir: Any = None
    ) -> None:
        settings = Settings.load(history_items=keep, spill_dir=spill_dir)
        self._keep, self._folder = settings.history_items, settings.spill_dir
        self._chunks: list[Chunk] = []
        self._recent: list[T] = []
        self._cached: tuple[Chunk | None, list[T]] = (None, [])
        self._lock = threading.RLock()
        #: Counts the changes other than appends.
        self.edits = 0
        self.extend(items)

    @classmethod
    def adopt(cls, items: list[T], settings: Settings) -> History[T]:
        """Take over the list itself, so that an append under way on another thread is kept."""
        history = cls(keep=settings.history_items, spill_dir=settings.spill_dir)
        history._recent = items
        return history

    def append(self, value: T) -> None:
        self._recent.append(value)
        if len(self._recent) >= 2 * self._keep:
            self._spill()

    def _spill(self) -> None:
        with self._lock, Boundary("spilling a History"):
            while len(self._recent) >= 2 * self._keep:
                chunk = Chunk(self._recent[: self._keep], self._folder)
                # No call comes between these two steps, so no signal handler can either.
                self._chunks += (chunk,)
                del self._recent[: self._keep]

    @property
    def _spilled(self) -> int:
        return len(self._chunks) * self._keep

    def __len__(self) -> int:
        with self._lock:
            return self._spilled + len(self._recent)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        with self._lock:
            if isinstance(index, slice):
                return [self._at(position) for position in range(*index.indices(len(self)))]
            return self._at(self._position(index))

    def _position(self, index: int) -> int:
        length, position = len(self), operator.index(index)
        if not -length <= position < length:
            raise IndexError("History index out of range")
        return position % length

    def _at(self, position: int) -> T:
        number, offset = divmod(position, self._keep)
        if number >= len(self._chunks):
            return self._recent[position - self._spilled]
        chunk = self._chunks[number]
        if self._cached[0] is not chunk:
            self._cached = (chunk, chunk.load())
        return self._cached[1][offset]

    def __iter__(self) -> Iterator[T]:
        position = 0
        while True:
            with self._lock:
                if position >= self._spilled + len(self._recent):
                    return
                item = self._at(position)
            yield item
            position += 1

    def __setitem__(self, index: Any, value: Any) -> None:
        with self._lock:
            if isinstance(index, slice):
                self._edit(0, operator.setitem, index, list(value))
                return
            number, offset = divmod(self._position(index), self._keep)
            if number < len(self._chunks):
                items = self._chunks[number].load()
                items[offset] = value
                self._chunks[number] = Chunk(items, self._folder)
            else:
                self._recent[self._position(index) - self._spilled] = value
            self.edits += 1

    def __delitem__(self, index: int | slice) -> None:
        with self._lock:
            if isinstance(index, slice):
                self._edit(0, operator.delitem, index)
            else:
                position = self._position(index)
                self._edit(position, operator.delitem, position - len(self))

    def insert(self, index: int, value: T) -> None:
        self[index:index] = [value]

    def sort(self, *, key: Any = None, reverse: bool = False) -> None:
        self[:] = sorted(self, key=key, reverse=reverse)

    def reverse(self) -> None:
        self[:] = self[::-1]

    def clear(self) -> None:
        with self._lock:
            self._chunks, self._recent, self._cached = [], [], (None, [])
            self.edits += 1

    def _edit(self, first: int, change: Any, *arguments: Any) -> None:
        """Bring the items from `first` on into memory, and change them there."""
        number = first // self._keep
        self._recent[:0] = [item for chunk in self._chunks[number:] for item in chunk.load()]
        del self._chunks[number:]
        change(self._recent, *arguments)
        self.edits += 1
        self._spill()

    def copy(self) -> list[T]:
        return list(self)

    def __add__(self, other: Iterable[T]) -> list[T]:
        return [*self, *other]

    def __radd__(self, other: Iterable[T]) -> list[T]:
        return [*other, *self]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, (list, History)):
            return NotImplemented
        return len(self) == len(other) and all(a is b or a == b for a, b in zip(self, other))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle and copy as a plain list, since the spill file ends with the process."""
        return list, (), None, iter(self)

    def __repr__(self) -> str:
        return f"History({len(self)} items, ending {self[-3:]!r})"

    def __sizeof__(self) -> int:
        return sys.getsizeof(self._recent) + sys.getsizeof(self._chunks)


def cap_lists(lists: M, *, keep: int | None = None) -> M:
    """Turn each list in a dict into a History, in place, and return the dict.

    A defaultdict of lists does the same for the keys that come later.
    """
    for key, value in list(lists.items()):
        if type(value) is list:
            lists[key] = History(value, keep=keep)
    if isinstance(lists, defaultdict) and lists.default_factory:
        first = lists.default_factory()
        if type(first) is list and not first:
            # A partial, unlike a lambda, leaves the dict picklable.
            lists.default_factory = functools.partial(History, keep=keep)
    return lists
