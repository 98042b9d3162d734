"""Says why a file cannot be judged."""

from __future__ import annotations

from collections.abc import Collection

from ...model.errors import InputError
from ...runtime.secrets import redact
from ..parsing import column_names, tables
from ..parsing.text import File

NO_TIMES = "it has steps but no times, so it cannot show a pace"


def _has_steps(names: Collection[str]) -> bool:
    return any(map(column_names.names_a_step, names))


def lacks_times(file: File) -> bool:
    """Say whether it has steps only, as Lightning's metrics.csv and trainer_state.json do."""
    return '"log_history"' in file.excerpt or tables.has_header(file, _has_steps)


def reason(file: File) -> str:
    start = file.excerpt[:1_000]
    if start.startswith("\ufffd\ufffd") and start.count("\0") > len(start) / 4:
        return "it is UTF-16: save it as UTF-8 text"
    if not file.may_be_text or ("\0" in start and start.strip("\0")):
        return "it is not a kind of file that check reads"
    if lacks_times(file):
        return NO_TIMES
    if not file.excerpt.strip():
        return "it is empty"
    return "it has no progress lines or step and time columns that check knows; see --pattern"


def explained(error: Exception) -> str:
    if isinstance(error, InputError):
        return redact(str(error))
    if isinstance(error, MemoryError):
        return "memory ran out while it was being read"
    if isinstance(error, OSError):
        return f"{error.strerror}: {error.filename}"
    return redact(f"its content is not as expected ({type(error).__name__}: {error!s:.200})")
