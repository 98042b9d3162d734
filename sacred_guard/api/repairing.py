"""`repair`: brings a dead run's stock files up to date, or salvages files that were cut short."""

from __future__ import annotations

import itertools
import json
import shutil
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..model.errors import InputError
from ..readers.parsing.json_stream import Document, read_json
from ..runtime.settings import OWN_FOLDER
from ..storage.changes import pieces
from ..storage.changes.metrics import COLUMNS
from ..storage.files.atomic import replace_file
from ..storage.files.layout import LOGS, OWNER_FILE, OWNER_VERSION, is_alive

#: Dashboards take a run for dead after this long without a heartbeat.
_SILENCE_SECONDS = 120
_REWRITE_SECONDS = 1.5


def repair(folder: Path) -> list[str]:
    """Repair a run folder, and return what was done. Repeating it changes nothing."""
    if not (folder / "run.json").is_file():
        raise InputError(f"{folder} is not a Sacred run folder: it has no run.json")
    own = folder / OWN_FOLDER
    try:
        if not (own / OWNER_FILE).exists():
            _refuse_if_changing(folder)
            return list(_salvage(folder, own))
        _refuse_if_owner_lives(folder, own / OWNER_FILE)
        return [*_join_logs(folder, own), *_salvage(folder, own)]
    except MemoryError:
        raise InputError(f"memory ran out while {folder} was repaired; nothing was lost") from None


def _is_running(folder: Path) -> bool:
    entry, _ = read_json(folder / "run.json")
    return not isinstance(entry, dict) or entry.get("status", "RUNNING") == "RUNNING"


def _refuse_if_owner_lives(folder: Path, path: Path) -> None:
    owner, _ = read_json(path)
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
    """Refuse a stock run whose files still change. Such a run names no process to look for."""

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
        path = folder / name
        if not path.exists():
            continue
        document = Document(path)
        lengths: Counter[tuple[str, ...]] = Counter()
        for keys, value in document:
            if len(keys) <= 2 and isinstance(value, list):
                lengths[keys] += len(value)
        if not document.was_cut or () in lengths:  # An array is no file of Sacred's.
            continue
        own.mkdir(exist_ok=True)
        original = own / f"{name}.truncated"
        while original.exists():
            original = original.with_name(f"{original.name}~")
        shutil.copy2(path, original)
        restored: Iterable[str]
        if name == "metrics.json":
            restored = _whole_points(path, lengths)
        else:
            restored = [json.dumps(read_json(path)[0], sort_keys=True, indent=2)]
        replace_file(path, map(str.encode, restored), own, durable=True)
        yield f"restored what {name} held before it was cut; the original is {original}"


def _whole_points(path: Path, lengths: Counter[tuple[str, ...]]) -> Iterator[str]:
    """Yield the metrics as Sacred lays them out, each up to its last whole point."""
    columns = (part for part in Document(path) if len(part.keys) == 2 and part.keys in lengths)
    metrics = 0
    for name, of_metric in itertools.groupby(columns, lambda part: part.keys[0]):
        points = min(lengths[name, column] for column in COLUMNS)
        if not points:
            continue
        yield f"{',' if metrics else '{'}\n  {json.dumps(name)}: {{"
        metrics += 1
        by_column = itertools.groupby(of_metric, lambda part: part.keys[1])
        for number, (column, batches) in enumerate(by_column):
            yield f"{',' if number else ''}\n    {json.dumps(column)}: ["
            written = 0
            for _, batch in batches:
                if items := batch[: points - written]:
                    lines = json.dumps(items, separators=(",\n      ", ": "))[1:-1]
                    yield f"{',' if written else ''}\n      {lines}"
                    written += len(items)
            yield "\n    ]"
        yield "\n  }"
    yield "\n}" if metrics else "{}"
