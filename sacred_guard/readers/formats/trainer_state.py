"""Hugging Face's trainer_state.json, where each entry has its time.

That is so with `include_num_input_tokens_seen`. Otherwise only the run's last entry has one.
"""

from __future__ import annotations

from ...model import Timeline
from .. import columns, json_stream
from ..tables import Table
from ..text import File
from . import Detail, Format, Source


def recognises(file: File) -> bool:
    return '"log_history"' in file.sample and file.sample.count('"train_runtime"') > 2


def read(source: Source) -> Timeline:
    state, _ = json_stream.read_json(source.paths[0])
    table = Table({"step": [], "train_runtime": []})
    for number, entry in enumerate(state["log_history"], 1):
        table.add(number, entry)
    return columns.timeline_of(
        "Hugging Face trainer state", table, total_steps=state.get("max_steps")
    )


FORMAT = Format(recognises, read, Detail.PRINTED)
