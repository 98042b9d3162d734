"""A JSON array with a record for each step, alone or in Hugging Face's trainer_state.json.

There each entry has its time only with `include_num_input_tokens_seen`.
"""

from __future__ import annotations

import re

from ...model import Timeline
from ..parsing import json_stream
from ..parsing.tables import Table, by_name
from ..parsing.text import File
from ..timing import columns
from . import Detail, Format, RunLog

_ARRAY_OF_RECORDS = re.compile(r"\s*\[\s*\{")
_KEY = re.compile(r'"([^"\n]{1,60})": ?[\d"]')


def _names(file: File) -> list[str]:
    return list(dict.fromkeys(map(str.lower, _KEY.findall(file.excerpt))))


def recognises(file: File) -> bool:
    if '"log_history"' in file.excerpt:
        return file.excerpt.count('"train_runtime"') > 2
    return bool(_ARRAY_OF_RECORDS.match(file.excerpt)) and columns.is_header(_names(file))


def read(log: RunLog) -> list[Timeline]:
    content, _ = json_stream.read_json(log.path)
    if isinstance(content, dict):
        names, records = ["step", "train_runtime"], content["log_history"]
        total = content.get("max_steps")
    else:
        names, records, total = _names(File(log.path, named=True)), content, None
    table = Table({name: [] for name in filter(columns.is_wanted, names)})
    for number, record in enumerate(records, 1):
        table.add(number, by_name(record) if isinstance(record, dict) else {})
    return columns.of_table("JSON records", table, total_steps=total)


FORMAT = Format(recognises, read, Detail.GUESSED)
