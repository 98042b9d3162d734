"""Quantities as people read them."""

from __future__ import annotations

DAY_SECONDS = 86_400
#: Each unit with its seconds, the next smaller unit, and how many of those it has.
_CLOCK_UNITS = (("days", DAY_SECONDS, "h", 24), ("h", 3_600, "min", 60), ("min", 60, "s", 60))


def number(value: float) -> str:
    """Three significant digits, with no exponent for large values."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def size(count: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if abs(count) >= scale:
            return f"{number(count / scale)} {unit}"
    return f"{number(count)} B"


def duration(seconds: float) -> str:
    """Give a time as a clock would: "78.6 ms", "2 min 16 s", "53 min", "2 days 10 h"."""
    for unit, scale, smaller, parts in _CLOCK_UNITS:
        if seconds >= 10 * scale:
            return f"{seconds / scale:,.0f} {unit}"
        if seconds >= 2 * scale:
            whole, rest = divmod(round(seconds / scale * parts), parts)
            return f"{whole} {unit} {rest} {smaller}" if rest else f"{whole} {unit}"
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
    count = about(value)
    if count == 1:
        return f"1 {'process' if unit == 'processes' else unit.removesuffix('s')}"
    return f"{number(count)} {unit}"


def about(count: float) -> float:
    """Round an estimated count, so that 0.987 is 1, 2.46 is 2.5 and 12.4 is 12."""
    whole = round(count, 0)
    return whole if abs(count - whole) <= 0.05 * abs(count) else float(f"{count:.2g}")


def rate(per_second: float, unit: str) -> str:
    """Give a rate by the day, so that any two rates compare at sight."""
    return f"{amount(per_second * DAY_SECONDS, unit)} a day"
