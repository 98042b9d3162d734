"""Quantities as people read them."""

from __future__ import annotations

DAY_SECONDS = 86_400


def number(value: float) -> str:
    """Three significant digits, with no exponent for large values."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def size(count: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if abs(count) >= scale:
            return f"{number(count / scale)} {unit}"
    return f"{number(count)} B"


def duration(seconds: float) -> str:
    for unit, scale in (("days", DAY_SECONDS), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * scale:
            return f"{number(seconds / scale)} {unit}"
    if 0 < seconds < 1e-4:
        return f"{number(seconds * 1e6)} µs"
    return f"{number(seconds)} s" if seconds >= 1 else f"{number(seconds * 1000)} ms"


def amount(value: float, unit: str) -> str:
    """Give an amount with its `unit`, which is "bytes" or the plural of what is counted."""
    if unit == "bytes":
        return size(value)
    for name, scale in (("billion", 1e9), ("million", 1e6)):
        if abs(value) >= scale:
            return f"{number(value / scale)} {name} {unit}"
    return f"{number(value)} {unit}"


def rate(per_second: float, unit: str) -> str:
    """Give a rate by the day, so that any two rates compare at sight."""
    return f"{amount(per_second * DAY_SECONDS, unit)} a day"
