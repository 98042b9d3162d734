"""Every setting, under the one name it has as a keyword, a variable and a flag."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any

from ..model.errors import InputError
from .boundary import report_problem

#: What `sacred-guard run` launched, and the process that it became.
PROGRAM_VARIABLE = "SACRED_GUARD_PROGRAM"
LAUNCHED_VARIABLE = "SACRED_GUARD_PID"
#: The same in every process under one `sacred-guard run`.
LAUNCH_VARIABLE = "SACRED_GUARD_LAUNCH"
#: The guard's own folder inside a run's folder or a writer's log folder.
OWN_FOLDER = "guard"

#: It has to fit into one message to the reporter.
_MAX_COMMAND_CHARS = 1_500
_SWITCH = {"1": True, "true": True, "yes": True, "on": True}
_SWITCH |= {"0": False, "false": False, "no": False, "off": False}
_SECONDS_IN = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3_600, "d": 86_400, "w": 604_800}


def _setting(default: Any, about: str, *, least: float = 0) -> Any:
    return field(default=default, metadata={"about": about, "least": least})


@dataclass(frozen=True)
class Settings:
    watch_only: bool = _setting(False, "measure the stock loggers and change nothing")
    out: str = _setting("", "folder for the journal")
    update: str = _setting("", "MODULE:FUNCTION whose every call is one update")
    pending_points: int = _setting(20_000, "metric points held before a spill to disk", least=1)
    output_tail_chars: int = _setting(1_000_000, "captured output kept in memory", least=1)
    queue_backlog: int = _setting(100, "events that a QueueObserver may hold", least=1)
    history_items: int = _setting(1_000, "recent items that a History keeps in memory", least=1)
    cap_info: bool = _setting(False, "turn the long lists in run.info into History")
    outage_mb: float = _setting(64.0, "memory for data that a failing disk has not taken")
    exit_wait_seconds: float = _setting(15.0, "wait at the end for a stuck disk, server or GPU")
    spill_dir: str = _setting("", "folder for temporary files and the MongoDB outbox")
    sample_hz: float = _setting(40.0, "stack samples a second, at most; 0 for none")
    publish: bool = _setting(False, "write guard/* curves to the run's TensorBoard")
    quiet: bool = _setting(False, "give no warning about findings during the run")
    horizon: float = _setting(0.0, "how long the run is meant to last, such as 48h")
    #: As a keyword it may also be a function, which is called with each `Finding`.
    on_finding: Callable[[Any], object] | str = _setting(  # noqa: RUF009
        "", "shell command that gets each finding as JSON on its standard input"
    )

    @classmethod
    def load(cls, **keywords: Any) -> Settings:
        """Take the keywords, and variables for the rest. A bad variable is only reported."""
        values = {name: parse(name, value) for name, value in keywords.items() if value is not None}
        for name in FIELDS.keys() - values.keys():
            if text := os.environ.get(variable(name)):
                try:
                    values[name] = parse(name, text)
                except InputError as error:
                    report_problem(variable(name), f"{variable(name)} is ignored: {error}")
        return cls(**values)


#: The settings that can be given as text.
FIELDS = {setting.name: setting for setting in fields(Settings) if setting.metadata}


def variable(name: str) -> str:
    return f"SACRED_GUARD_{name.upper()}"


def turned_off() -> bool:
    return _SWITCH.get(os.environ.get("SACRED_GUARD", "").lower()) is False


def parse(name: str, value: Any) -> Any:
    """Check one setting, given as text or as its own type."""
    if name == "on_finding":
        if not (callable(value) or isinstance(value, str)):
            raise InputError(f"on_finding must be a function or a command, not {value!r}")
        if isinstance(value, str) and len(json.dumps(value)) > _MAX_COMMAND_CHARS:
            raise InputError("the on_finding command is too long: put it in a script")
        return value
    if name not in FIELDS:
        raise TypeError(f"unknown setting {name!r}; the settings are {', '.join(FIELDS)}")
    kind: Any = type(FIELDS[name].default)
    least = FIELDS[name].metadata["least"]
    if kind is bool:
        if str(value).lower() not in _SWITCH:
            raise InputError(f"{name} must be on or off, not {value!r}")
        return _SWITCH[str(value).lower()]
    if name == "update":
        if value and not all(str(value).partition(":")):
            raise InputError(f"update must look like MODULE:FUNCTION, not {value!r}")
        return value
    if name == "horizon":
        return seconds_in(value) if value else 0.0
    if kind is str:  # A folder. The program may change its own later.
        return os.path.abspath(value) if value else ""
    try:
        number = kind(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not least <= number < math.inf:
        wanted = "a whole number" if kind is int else "a number"
        raise InputError(f"{name} must be {wanted} of at least {least}, not {value!r}")
    return number


def seconds_in(horizon: float | str) -> float:
    """Read a length of time such as "90m", "48h" or "1d12h". A bare number is seconds."""
    part = r"(\d+(?:\.\d+)?(?:e\+?\d+)?) *(min|[smhdw]|$) *"
    text = str(horizon).strip().lower()
    parts = re.findall(part, text) if re.fullmatch(f"(?:{part})+", text) else []
    seconds = sum(float(amount) * _SECONDS_IN[unit] for amount, unit in parts)
    if not 0 < seconds < 1e10:
        raise InputError(f"the horizon must be a time such as 90m, 48h or 7d, not {horizon!r:.40}")
    return seconds
