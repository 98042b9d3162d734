"""`compare`: whether a change made a run slower or faster, or cured what was wrong, and why."""

from __future__ import annotations

import contextlib
import math
import os

from ..diagnosis import policy
from ..diagnosis.change.outcome import judge_change
from ..model.errors import InputError
from ..runtime.secrets import redact
from .checking import check
from .reports import ChangeReport, Report, RunReport


def compare(
    before: str | os.PathLike[str] | Report | RunReport,
    after: str | os.PathLike[str] | Report | RunReport,
    *,
    tolerance: float | str = policy.SPEED_TOLERANCE,
    memory_tolerance: float | str | None = None,
) -> ChangeReport:
    """Compare two runs, each given by its path or address, or by its report.

    A step must surely take longer by `tolerance` for the second run to be `slower`. Peak memory
    is judged only if `memory_tolerance` is given. Each is a share, or text such as "5%".
    Raises `InputError` if a run cannot be read, or if a path holds several.
    """
    for_speed = _share("tolerance", tolerance)
    for_memory = None if memory_tolerance is None else _share("memory tolerance", memory_tolerance)
    change = judge_change(_one_run(before), _one_run(after), for_speed, for_memory)
    if for_memory is not None and change.peak_memory_ratio is None and change.exit_code == 0:
        raise InputError("a memory tolerance needs two runs whose memory was recorded")
    return ChangeReport(**vars(change))


def _share(name: str, given: float | str) -> float:
    """Read a share. Text of 1 or more is taken for a percentage, even without the sign."""
    with contextlib.suppress(ValueError):
        share = float(str(given).strip().removesuffix("%"))
        if 0 <= share < math.inf:
            is_percentage = isinstance(given, str) and ("%" in given or share >= 1)
            return share / 100 if is_percentage else share
    raise InputError(f"the {name} must be a share such as 5% or 0.05, and not {given!r}")


def _one_run(given: str | os.PathLike[str] | Report | RunReport) -> RunReport:
    if isinstance(given, RunReport):
        return given
    if isinstance(given, Report):
        name, runs = "the report", given.runs
    else:
        name = os.fspath(given)
        address, _, run_id = name.rpartition("#") if name.startswith("mongodb") else ("", "", "")
        runs = (check(address, runs=[run_id]) if address else check(name)).runs
    if len(runs) > 1:
        raise InputError(f"{redact(name)} holds {len(runs)} runs: name one of them")
    return runs[0]
