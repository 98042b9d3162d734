"""The folder that Sacred's `FileStorageObserver` writes."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from ...model import Note, Timeline
from ...model.errors import InputError
from ...runtime.settings import OWN_FOLDER
from ...storage.files.layout import OWNER_FILE
from ..parsing.json_stream import Document, JsonPart, read_json
from ..parsing.text import File
from ..timing import sacred_run
from . import Detail, Format, RunLog, Scope


def recognises(file: File) -> bool:
    # Other tools write a metrics.json too, with a line for each step or with final scores.
    if file.name != "metrics.json":
        return file.name == "run.json"
    is_lines = file.excerpt.startswith('{"') and '}\n{"' in file.excerpt
    is_sacreds = '"steps"' in file.excerpt or file.path.with_name("run.json").exists()
    return not is_lines and (is_sacreds or file.named)


def read(log: RunLog) -> Timeline:
    folder = log.path.parent
    entry, was_cut = read_json(folder / "run.json") if _size(folder / "run.json") else ({}, False)
    if not isinstance(entry, dict):
        raise InputError("run.json is not a JSON object, as Sacred's is")
    notes = [Note("truncated", "run.json was cut short; what it holds was used.")] * was_cut
    document = Document(folder / "metrics.json")
    metrics = sacred_run.Metrics(_of_an_object(document) if document.path.exists() else ())
    if document.was_cut:
        cut = "metrics.json was cut short; what it holds was used."
        notes.append(Note("truncated", f"{cut} `sacred-guard repair` restores that much."))
    sizes = _size(folder / "info.json"), _size(folder / "cout.txt")
    rewritten = {
        "FileStorageObserver rewrites metrics.json": metrics.points * sacred_run.SECONDS_A_POINT,
        **sacred_run.rewriting_seconds("FileStorageObserver rewrites info.json", *sizes),
    }
    was_fixed = (folder / OWN_FOLDER / OWNER_FILE).exists()
    return sacred_run.timeline_of(
        "Sacred files", entry, metrics, {} if was_fixed else rewritten, notes
    )


def _of_an_object(document: Document) -> Iterator[JsonPart]:
    is_an_array = False
    for part in document:
        is_an_array = not part.keys and isinstance(part.value, list)
        if is_an_array and part.value:  # Its first items show whether it is JSON at all.
            break
        yield part
    if is_an_array:
        raise InputError("metrics.json is not a JSON object, as Sacred's is")


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0


FORMAT = Format(recognises, read, Detail.EXPLAINING, Scope.TREE)
