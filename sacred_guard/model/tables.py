"""Arithmetic on tables of amounts, such as seconds by line."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

K = TypeVar("K", bound=Hashable)


def scaled(table: Mapping[K, float], total: float) -> dict[K, float]:
    whole = sum(table.values())
    return {key: value * total / whole for key, value in table.items()} if whole > 0 else {}


def summed(entries: Iterable[tuple[K, float]]) -> dict[K, float]:
    totals: dict[K, float] = {}
    for key, value in entries:
        totals[key] = totals.get(key, 0) + value
    return totals


def top(table: Mapping[K, float]) -> K:
    return max(table, key=table.__getitem__)
