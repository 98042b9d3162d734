"""Lists what differs between the set-ups of two runs."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from ...model import Timeline
from ...model.changes import Difference, DifferenceKind

#: Of these, a name that one run lacks is a difference. Of the others, it is only not known.
_COMPLETE_KINDS = ("setting", "argument", "package", "variable")


def differences(before: Timeline, after: Timeline) -> Iterator[Difference]:
    """Yield them by kind. A kind that one of the runs did not record is left out."""
    old, new = _facts(before), _facts(after)
    settings = before.config.keys() & after.config.keys()
    for kind in (kind for kind in new if kind in old):
        for name in {**new[kind], **old[kind]}:
            was, now = old[kind].get(name), new[kind].get(name)
            is_known = kind in _COMPLETE_KINDS or None not in (was, now)
            is_a_setting_too = kind == "argument" and name.lstrip("-+") in settings
            # A NaN equals nothing, not even itself.
            if is_known and was != now and repr(was) != repr(now) and not is_a_setting_too:
                yield Difference(kind, name, was, now)


def _facts(timeline: Timeline) -> dict[DifferenceKind, Mapping[str, Any]]:
    facts: dict[DifferenceKind, Mapping[str, Any]] = {}
    if timeline.config:
        facts["setting"] = timeline.config
    process, cores = timeline.process, [each.cores for each in timeline.windows if each.cores]
    code: dict[str, Any] = {"program": (process and process.program) or None}
    machine: dict[str, Any] = {
        "host": timeline.host or (process and process.host) or None,
        "cores": statistics.median_high(cores) if cores else None,
    }
    if setup := timeline.setup:
        code |= {"git commit": setup.commit or None, "uncommitted changes": setup.uncommitted}
        cards = ", ".join(f"{count} x {name}" for name, count in Counter(setup.gpus).items())
        machine |= {"CPU": setup.cpu or None, "GPU": cards}
        facts["argument"] = setup.arguments
        facts["package"] = {"Python": setup.python, **dict(setup.packages)}
        facts["threads"] = {f"{name} threads": count for name, count in setup.threads.items()}
        facts["variable"] = setup.variables
    return facts | {"code": code, "machine": machine}
