"""`repair`: brings a dead run's stock files up to date, or salvages files that were cut short."""

from __future__ import annotations

import json
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import journal
from .errors import InputError
from .readers import limits
from .storage import pieces
from .storage.files import replace_file
from .storage.layout import LOGS, OWNER_FILE, OWNER_VERSION, is_alive

_COLUMNS = ("steps", "timestamps", "values")
#: Dashboards take a run for dead after this long without a heartbeat.
_SILENCE_SECONDS = 120
_REWRITE_SECONDS = 1.5


def repair(folder: Path) -> list[str]:
    """Returns what was done. Repeating it changes nothing."""
    if not (folder / "run.json").is_file():
        raise InputError(f"{folder} is not a Sacred run folder: it has no run.json")
    own = folder / journal.FOLDER
    if (own / OWNER_FILE).exists():
        _refuse_if_owner_lives(folder, own / OWNER_FILE)
        done = list(_join_logs(folder, own))
    else:
        _refuse_if_changing(folder)
        done = []
    return done + list(_salvage(folder, own))


def _is_running(folder: Path) -> bool:
    entry, _ = limits.read_json(folder / "run.json")
    return not isinstance(entry, dict) or entry.get("status", "RUNNING") == "RUNNING"


def _refuse_if_owner_lives(folder: Path, path: Path) -> None:
    owner, _ = limits.read_json(path)
    if not isinstance(owner, dict) or owner.get("version") != OWNER_VERSION:
        raise InputError(f"{path} is damaged, or from a later release of sacred-guard")
    if not _is_running(folder) and not any((path.parent / log).exists() for log in LOGS.values()):
        return
    alive = is_alive(owner)
    if alive:
        raise InputError(f"{folder} is still alive, as process {owner['pid']}")
    if alive is None and time.time() - (folder / "run.json").stat().st_mtime < _SILENCE_SECONDS:
        raise InputError(
            f"{folder} may still be alive on {owner.get('host')}: "
            f"try again once it has been silent for {_SILENCE_SECONDS} s"
        )


def _refuse_if_changing(folder: Path) -> None:
    """Stock Sacred names no process. But a live run's file is whole again within moments."""

    def stamps() -> list[float]:
        return [path.stat().st_mtime for path in sorted(folder.glob("*.json"))]

    before = stamps()
    if _is_running(folder) and time.time() - max(before) < _SILENCE_SECONDS:
        time.sleep(_REWRITE_SECONDS)
        if stamps() != before:
            raise InputError(f"{folder} is still alive: its files are changing")


def _join_logs(folder: Path, own: Path) -> Iterator[str]:
    for name, log in LOGS.items():
        if (own / log).exists():
            with open(own / log, "rb") as file:
                index = pieces.scan(file)
                if index or name == "metrics.json":
                    replace_file(folder / name, pieces.render(file, index), own, durable=True)
                    yield f"brought {name} up to date"
            (own / log).unlink()
    for leftover in own.glob("*.tmp"):
        leftover.unlink()


def _salvage(folder: Path, own: Path) -> Iterator[str]:
    for name in ("metrics.json", "info.json", "run.json"):
        content, was_cut = (
            limits.read_json(folder / name) if (folder / name).exists() else ({}, False)
        )
        if not was_cut or not isinstance(content, dict):
            continue
        own.mkdir(exist_ok=True)
        original = own / f"{name}.truncated"
        while original.exists():
            original = original.with_name(f"{original.name}~")
        shutil.copy2(folder / name, original)
        if name == "metrics.json":
            content = dict(_whole_points(content))
        data = json.dumps(content, sort_keys=True, indent=2).encode()
        replace_file(folder / name, [data], own, durable=True)
        yield f"restored what {name} held before it was cut; the original is {original}"


def _whole_points(metrics: dict[str, Any]) -> Iterator[tuple[str, dict[str, list[Any]]]]:
    for name, series in metrics.items():
        if isinstance(series, dict) and (count := min(len(series.get(c, ())) for c in _COLUMNS)):
            yield name, {column: series[column][:count] for column in _COLUMNS}
