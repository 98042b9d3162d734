"""Bounds the size of a window, and with it that of the journal."""

from __future__ import annotations

from typing import Any

from ...model import Site, Window

#: Entries past this many in a table are summed.
_MAX_LABELS, _MAX_SITES = 12, 24


def trimmed(window: Window) -> Window:
    """The window, with each table cut down to its largest entries."""
    tables = {name: _largest(each) for name, each in vars(window).items() if isinstance(each, dict)}
    fields: dict[str, Any] = vars(window) | tables
    return Window(**fields)


def _largest(table: dict[Any, float]) -> dict[Any, float]:
    """Keep the largest entries, and sum the rest by what they have in common."""
    if not table:
        return {}
    entries = sorted(dict(table).items(), key=lambda entry: -entry[1])
    most = _MAX_SITES if isinstance(entries[0][0], Site) else _MAX_LABELS
    kept = dict(entries[:most])
    for label, amount in entries[most:]:
        rest: Any
        if isinstance(label, Site):
            rest = label._replace(callee="", callers=())
            if rest not in kept and len(kept) >= 2 * most:
                rest = Site(label.kind, "", "", 0, "", waits=label.waits, purpose=label.purpose)
        else:
            rest = label.partition("(")[0].strip()  # A method without its tag.
            if rest not in kept and len(kept) >= 2 * most:
                rest = "others"
        kept[rest] = kept.get(rest, 0) + amount
    return kept
