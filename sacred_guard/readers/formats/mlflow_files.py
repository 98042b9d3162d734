"""A run's folder in MLflow's file store, mlruns/<experiment>/<run>."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...model import Timeline
from ..parsing import Array, text
from ..timing import mlflow_run
from . import Detail, Format, RunLog, Scope

_IS_A_RUN = re.compile(r"^run_(uu)?id:", re.MULTILINE)
_IS_DELETED = re.compile(r"^lifecycle_stage: deleted", re.MULTILINE)
_STATUS = re.compile(r"^status: (\d)\b", re.MULTILINE)
#: The first releases wrote no step, and later ones may add a data set's name.
_POINT = re.compile(
    r"^(\d{1,18}) (-?(?:[\d.]+(?:e[+-]?\d+)?|nan|inf))(?: (-?\d{1,18}))?\b", re.MULTILINE
)


def _start_of(path: Path) -> str:
    return text.File(path, named=True).excerpt if path.is_file() else ""


def recognises(file: text.File) -> bool:
    meta = _start_of(file.path) if file.name == "meta.yaml" else ""
    return bool(_IS_A_RUN.search(meta) and not _IS_DELETED.search(meta))


def read(log: RunLog) -> Timeline:
    folder = log.path.parent
    metrics = {key: _points(path) for key, path in _keys(folder / "metrics")}
    return mlflow_run.timeline_of(
        "MLflow file store",
        metrics,
        params={key: _start_of(path) for key, path in _keys(folder / "params")},
        name=_start_of(folder / "tags" / "mlflow.runName").strip(),
        status="".join(_STATUS.findall(_start_of(log.path))[:1]),
    )


def _points(path: Path) -> Array:
    numbers = (float(part or 0) for found in text.matches(path, _POINT) for part in found.groups())
    return np.fromiter(numbers, dtype=float).reshape(-1, 3)


def _keys(folder: Path) -> Iterator[tuple[str, Path]]:
    """Yield each key with its file. A key with a slash is stored in a subfolder."""
    for path in sorted(folder.rglob("*")):
        if path.is_file():
            yield path.relative_to(folder).as_posix(), path


FORMAT = Format(recognises, read, Detail.EXPLAINING, Scope.TREE)
