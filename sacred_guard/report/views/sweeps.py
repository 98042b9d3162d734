"""The rows and sentences of a sweep, which the terminal, the page and the JSON share."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from ...model.results import CheckResult, RunResult
from ...model.sweeps import Condition, Separation
from ..wording.phrases import problem
from . import job_memory, shortened
from .answers import growth

_VALUE_LENGTH, _ENDING_LENGTH = 60, 120


@dataclass(frozen=True)
class Row:
    run: RunResult
    name: str  # No other row has it.
    settings: Mapping[str, str]  # Those that differ between the runs, the most telling first.

    @property
    def steps_per_second(self) -> float | None:
        return 1 / self.run.pace.late_step_seconds if self.run.pace else None

    @property
    def bytes_per_second(self) -> float | None:
        track = job_memory(self.run)
        return track.per_second if track else None

    @property
    def memory_growth(self) -> str:
        track = job_memory(self.run)
        return growth(track) if track else ""

    @property
    def culprit(self) -> str:
        """What is wrong with the run, or else how it was cut short."""
        if not self.run.findings:
            ending = self.run.ending
            return shortened(ending.summary, _ENDING_LENGTH) if ending and ending.is_early else ""
        worst = self.run.findings[0]
        return f"{problem(worst)}: {worst.culprit}"


def rows(report: CheckResult) -> list[Row]:
    settings = [_settings(run) for run in report.runs]
    differing = _differing(settings, report.separation)
    return [
        Row(run, name, {key: own[key] for key in differing if key in own})
        for run, name, own in zip(report.runs, _names(report.runs), settings)
    ]


def columns(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(setting for row in rows for setting in row.settings))


def headline(report: CheckResult) -> str:
    verdicts = Counter(run.verdict for run in report.runs)
    total, unjudged = len(report.runs), verdicts["too_short"]
    sick = total - verdicts["healthy"] - unjudged
    early = sum(run.ending.is_early for run in report.runs if run.ending)
    endings = f"; {early} ended early" if early else ""
    if unjudged == total:
        return f"All {total} runs are too short to judge{endings}"
    if sick:
        opening = f"{sick} of {total} runs {'has' if sick == 1 else 'have'} a problem"
    elif unjudged:
        opening = f"{total - unjudged} of {total} runs {_are(total - unjudged)} healthy"
    else:
        opening = f"All {total} runs are healthy"
    opening += f"; {unjudged} {_are(unjudged)} too short to judge" if unjudged else ""
    return opening + endings


def condition_text(condition: Condition) -> str:
    return f"{_label(condition.setting)} {condition.relation} {_value_text(condition.value)}"


def separation_text(found: Separation) -> str:
    chance = "< 0.001" if found.p_value < 0.001 else f"= {found.p_value:.2g}"
    text = (
        f"{found.meeting.sick} of the {found.meeting.runs} runs with "
        f"{condition_text(found.condition)} have a problem, against {found.others.sick} of the "
        f"other {found.others.runs} (p {chance}, allowing for every setting tried)."
    )
    if found.alike:
        alike = " and ".join(map(condition_text, found.alike[:3]))
        text += f" The same runs also have {alike}, so this sweep cannot tell which matters."
    return text


def sweep_data(report: CheckResult) -> dict[str, Any]:
    """The sweep as the JSON has it. The rows come in the order of its runs."""
    found = report.separation
    return {
        "rows": [
            {
                "name": row.name,
                "steps_per_s": row.steps_per_second,
                "memory_bytes_per_s": row.bytes_per_second,
                "settings": row.settings,
            }
            for row in rows(report)
        ],
        "separation": found
        and {
            **_condition_data(found.condition),
            "meeting": found.meeting._asdict(),
            "others": found.others._asdict(),
            "p_value": found.p_value,
            "alike": list(map(_condition_data, found.alike)),
            "summary": separation_text(found),
        },
    }


def _condition_data(condition: Condition) -> dict[str, str]:
    setting, relation, value = condition
    return {"setting": _label(setting), "relation": relation, "value": _value_text(value)}


def _are(count: int) -> str:
    return "is" if count == 1 else "are"


def _label(setting: str | None) -> str:
    return "host" if setting is None else setting


def _value_text(value: object) -> str:
    return shortened(float(f"{value:.6g}") if isinstance(value, float) else value, _VALUE_LENGTH)


def _settings(run: RunResult) -> dict[str, str]:
    if not (timeline := run.timeline):
        return {}
    host = timeline.host or (timeline.process and timeline.process.host)
    stated = {**timeline.config, "host": host} if host else timeline.config
    return {key: _value_text(value) for key, value in stated.items()}


def _differing(settings: Sequence[Mapping[str, str]], found: Separation | None) -> list[str]:
    """The settings that differ. Those with few values are axes of the sweep, and come first."""
    stated = [own for own in settings if own]
    keys = dict.fromkeys(key for own in stated for key in own)
    variety = {key: len({own.get(key) for own in stated}) for key in keys}
    in_all = {key for key in keys if all(key in own for own in stated)}
    separating = _label(found.condition.setting) if found else None
    return sorted(
        (key for key in keys if variety[key] > 1),
        key=lambda key: (key != separating, key not in in_all, variety[key]),
    )


def _names(runs: Sequence[RunResult]) -> list[str]:
    """Each run's path and own name, and as much more as it takes to tell it from the others."""
    names = _short_paths([run.path for run in runs])
    titles = [run.timeline.name if run.timeline else "" for run in runs]
    if len(set(titles)) > 1:
        names = [name if own in name else f"{name} {own}" for name, own in zip(names, titles)]
    for details in zip(*(_details(run, place) for place, run in enumerate(runs, 1))):
        namesakes, kinds = Counter(names), Counter(name for name, _ in set(zip(names, details)))
        names = [
            f"{name} {detail}".rstrip() if namesakes[name] > 1 and kinds[name] > 1 else name
            for name, detail in zip(names, details)
        ]
    return names


def _short_paths(paths: Sequence[str]) -> list[str]:
    """Drop all but the last of the folders that all the paths begin with."""
    folders = zip(*(path.rstrip("/").split("/")[:-1] for path in paths))
    shared = list(takewhile(lambda names: len(set(names)) == 1, folders))
    return [path.split("/", max(0, len(shared) - 1))[-1] for path in paths]


def _details(run: RunResult, place: int) -> tuple[str, ...]:
    process = run.timeline.process if run.timeline else None
    started = process.started if process else run.timeline and run.timeline.started
    return (
        os.path.basename(process.program) if process else "",
        time.strftime("%b %d %H:%M:%S", time.localtime(started)) if started else "",
        f"pid {process.pid}" if process else "",
        f"#{place}",
    )
