"""Reads a run's name, host and settings from the files that lie beside its logs."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import json
import reprlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ...model import Timeline
from ...runtime.secrets import redact

#: Those of Sacred, Ray Tune, Lightning and Hydra, and the names that scripts commonly give theirs.
_SETTINGS_FILES = (
    "config.json",
    "params.json",
    "hparams.yaml",
    ".hydra/config.yaml",
    "config.yaml",
    "args.json",
    "args.yaml",
)
_MAX_BYTES = 1_000_000
_MAX_SETTINGS = 2_000
_MAX_DEPTH = 8


def described(timeline: Timeline, folder: Path) -> Timeline:
    """Add the name, host and settings that the timeline lacks, from the files in a folder."""
    name, host = name_and_host(_content(folder / "run.json"))
    candidates = (flat(_content(folder / name)) for name in _SETTINGS_FILES)
    return dataclasses.replace(
        timeline,
        name=timeline.name or name,
        host=timeline.host or host or (timeline.process.host if timeline.process else ""),
        config=timeline.config or next(filter(None, candidates), {}),
    )


def name_and_host(sacred_entry: Any) -> tuple[str, str]:
    entry = sacred_entry if isinstance(sacred_entry, Mapping) else {}
    facts = flat({key: entry.get(key) for key in ("experiment", "host")})
    return str(facts.get("experiment.name") or ""), str(facts.get("host.hostname") or "")


def flat(settings: Any) -> dict[str, Any]:
    """Flatten settings to dotted names. What is no number, truth value or text becomes text."""
    if not isinstance(settings, Mapping):
        return {}
    return dict(itertools.islice(_leaves(settings, ()), _MAX_SETTINGS))


def _leaves(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping) and len(keys) < _MAX_DEPTH and (value or not keys):
        for key, inner in value.items():
            yield from _leaves(inner, (*keys, str(key)))
    elif value is None or isinstance(value, (bool, int, float, str)):
        yield ".".join(keys), value
    else:
        yield ".".join(keys), _ShortRepr().repr(value)


class _ShortRepr(reprlib.Repr):
    """Masks each text before it is shortened, since a secret cannot be known by half its URL."""

    def repr_str(self, text: str, level: int) -> str:
        return super().repr_str(redact(text), level)


def typed(written: Any) -> Any:
    """Convert a setting that was stored as text to the number or truth value that it spells."""
    with contextlib.suppress(ValueError, AttributeError, RecursionError):
        if isinstance(value := json.loads(written.lower()), (int, float)):
            return value
    return written


def _content(path: Path) -> Any:
    """Read a JSON or YAML file. Settings only label a run, so a bad file gives None."""
    with contextlib.suppress(OSError, ValueError, RecursionError):
        if path.is_file() and path.stat().st_size <= _MAX_BYTES:
            written = path.read_text(encoding="utf-8-sig", errors="replace")
            return json.loads(written) if path.suffix == ".json" else _from_yaml(written)
    return None


def _from_yaml(written: str) -> dict[str, Any]:
    import yaml

    try:
        # This loader builds nothing but text, lists and dicts, whatever tags the file has.
        settings = flat(yaml.load(written, yaml.BaseLoader))
    except yaml.YAMLError:
        return {}
    return {name: typed(value) for name, value in settings.items()}
