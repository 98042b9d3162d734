"""A JSON array with a record for each step, alone or in Hugging Face's trainer_state.json.

There each entry has its time only with `include_num_input_tokens_seen`.
"""

from __future__ import annotations

import re

from ...model import Timeline
from .. import columns, json_stream
from ..tables import Table, by_name
from ..text import File
from . import Detail, Format, Source

_ARRAY_OF_RECORDS = re.compile(r"\s*\[\s*\{")
_KEY = re.compile(r'"([^"\n]{1,60})": ?[\d"]')


def _names(file: File) -> list[str]:
    return list(dict.fromkeys(map(str.lower, _KEY.findall(file.sample))))


def recognises(file: File) -> bool:
    if '"log_history"' in file.sample:
        return file.sample.count('"train_runtime"') > 2
    return bool(_ARRAY_OF_RECORDS.match(file.sample)) and columns.is_header(_names(file))


def read(source: Source) -> Timeline:
    content, _ = json_stream.read_json(source.paths[0])
    if isinstance(content, dict):
        names, records, total = (
            ["step", "train_runtime"],
            content["log_history"],
            content.get("max_steps"),
        )
    else:
        names, records, total = _names(File(source.paths[0], named=True)), content, None
    table = Table({name: [] for name in filter(columns.is_wanted, names)})
    for number, record in enumerate(records, 1):
        table.add(number, by_name(record) if isinstance(record, dict) else {})
    return columns.timeline_of("JSON records", table, total_steps=total)


FORMAT = Format(recognises, read, Detail.GUESSED)
