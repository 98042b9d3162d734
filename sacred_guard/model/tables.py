"""Arithmetic on tables of amounts, such as seconds by line."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TypeVar

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")


def scaled(table: Mapping[K, float], total: float) -> dict[K, float]:
    """The same table with its amounts in proportion, adding up to `total`."""
    whole = sum(table.values())
    return {key: value * total / whole for key, value in table.items()} if whole > 0 else {}


def summed(entries: Iterable[tuple[K, float]]) -> dict[K, float]:
    totals: dict[K, float] = {}
    for key, value in entries:
        totals[key] = totals.get(key, 0) + value
    return totals


def top(table: Mapping[K, float]) -> K:
    """The key of the largest amount."""
    return max(table, key=table.__getitem__)


def grouped(things: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """The things that share each key, in the order in which the keys first come."""
    groups: dict[Hashable, list[T]] = {}
    for thing in things:
        groups.setdefault(key(thing), []).append(thing)
    return list(groups.values())
