"""Words each kind of saving, with the change in the terms of the framework that runs the loop."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

from ...model.conclusions.job import Diagnosis
from ...model.conclusions.savings import AvoidableCost
from ...model.conclusions.time import TimeFault
from ...model.findings import Finding, Saving
from ...model.recorded.places import Frame, Site
from ...model.tables import summed, top
from .phrases import MAX_CULPRIT_CHARS
from .time import finding


class _Words(NamedTuple):
    """Templates for the rule's figures and for `share`, `call` and `test`."""

    culprit: str
    summary: str
    #: By framework. The empty name is for the user's own loop, and for frameworks not listed.
    advice: Mapping[str, str]
    has_line: bool = True  # False for a setting that is made far from the lines that pay for it.


_SHARDED = " With an IterableDataset, give each worker its own part (`get_worker_info`)."
_MORE_WORKERS = {
    "": "Pass `num_workers={workers}, persistent_workers=True` to the DataLoader." + _SHARDED,
    "transformers": "Set `dataloader_num_workers={workers}, dataloader_persistent_workers=True` "
    "in TrainingArguments.",
}
_IN_TURN = "Stepping {count} environments one after another takes {share} of the time."

_KINDS = {
    "no_workers": _Words(
        "waiting for data: DataLoader with num_workers=0",
        "Loading takes {share} of the time, and training waits for it.",
        _MORE_WORKERS,
    ),
    "few_workers": _Words(
        "waiting for data: DataLoader with num_workers={now}",
        "Training waits {share} of the time for its next batch.",
        _MORE_WORKERS,
    ),
    "restarted_workers": _Words(
        "DataLoader workers that are started again at each epoch",
        "Starting them and waiting for their first batch takes {share} of the time.",
        {
            "": "Pass `persistent_workers=True` to the DataLoader, and create it only once.",
            "transformers": "Set `dataloader_persistent_workers=True` in TrainingArguments.",
        },
    ),
    "dummy_vec_env": _Words(
        "environments stepped in turn: DummyVecEnv",
        _IN_TURN,
        {"": "Use `SubprocVecEnv`, as in `make_vec_env(..., vec_env_cls=SubprocVecEnv)`."},
    ),
    "sync_vector_env": _Words(
        "environments stepped in turn: SyncVectorEnv",
        _IN_TURN,
        {"": "Use `AsyncVectorEnv` in its place."},
    ),
    "threads": _Words(
        "too many threads: torch has {threads}, but the job has cores for {cores}",
        "Waiting for a CPU, spinning and waking each other, they waste about {share} of the time.",
        {
            "": "Call `torch.set_num_threads({advised})`, or remove that call and set "
            "`OMP_NUM_THREADS={advised}`."
        },
    ),
    "evaluation": _Words(
        "frequent evaluation{call}",
        "Evaluation takes {share} of the time.",
        {
            "": "If training does not need its result, evaluate {factor} times less often{test}.",
            "lightning": "Make the Trainer's `val_check_interval` or `check_val_every_n_epoch` "
            "{factor} times as large, or lower `limit_val_batches`.",
            "transformers": 'Use `eval_strategy="steps"` in TrainingArguments, with `eval_steps` '
            "{factor} times the present interval.",
            "sb3": "Make EvalCallback's `eval_freq` {factor} times as large, or lower "
            "`n_eval_episodes`.",
            "keras": "Make `validation_freq` in `fit` {factor} times as large.",
        },
    ),
    "checkpoint": _Words(
        "frequent checkpoints{call}",
        "Writing them takes {share} of the time.",
        {
            "": "Save {factor} times less often{test}.",
            "lightning": "Make ModelCheckpoint's `every_n_train_steps` or `every_n_epochs` "
            "{factor} times as large.",
            "transformers": 'Use `save_strategy="steps"` in TrainingArguments, with `save_steps` '
            "{factor} times the present interval.",
            "sb3": "Make CheckpointCallback's `save_freq` {factor} times as large.",
            "keras": "Set ModelCheckpoint's `save_freq` to {factor} times the present interval.",
        },
    ),
    "logging": _Words(
        "frequent logging{call}",
        "Logging takes {share} of the time.",
        {
            "": "Log {factor} times less often{test}.",
            "lightning": "Make the Trainer's `log_every_n_steps` {factor} times as large.",
            "transformers": "Make `logging_steps` in TrainingArguments {factor} times as large.",
            "sb3": "Make `log_interval` in `learn` {factor} times as large.",
        },
    ),
    "progress_bar": _Words(
        "a progress bar that is drawn at each step",
        "Drawing it takes {share} of the time.",
        {
            "": "Pass `refresh=False` to tqdm's `set_postfix` and `set_description`.",
            "lightning": "Give the Trainer `callbacks=[TQDMProgressBar(refresh_rate={factor})]`, "
            "or `enable_progress_bar=False`.",
        },
    ),
    "anomaly": _Words(
        "autograd's anomaly detection is on",
        "It records a traceback at each operation and checks each gradient for NaNs, which takes "
        "about {share} of the time.",
        {
            "": "Remove `torch.autograd.set_detect_anomaly(True)` or `with detect_anomaly()`.",
            "lightning": "Remove `detect_anomaly=True` from the Trainer, and any "
            "`torch.autograd.set_detect_anomaly(True)`.",
        },
        has_line=False,
    ),
    "profiler": _Words(
        "a profiler is on: {profiler}",
        "To judge by how much it records, it takes about {share} of the time.",
        {
            "": "Turn {profiler} off, or profile only a few steps.",
            "lightning": "Remove `profiler=` from the Trainer, or turn {profiler} off.",
        },
    ),
    "recompiling": _Words(
        "torch.compile compiles again and again",
        "Compiling takes {share} of the time, and has not stopped.",
        {
            "": "Run with `TORCH_LOGS=recompiles` to see what changes. Pad inputs to a few shapes "
            "or pass `dynamic=True`, pass changing numbers as tensors, and call `torch.compile` "
            "once, outside the loop."
        },
    ),
}
_ON_A_GPU = " The gain is less if the GPU is still at work meanwhile."


def with_cure(told: Finding, fault: TimeFault, diagnosis: Diagnosis) -> Finding:
    """Give a finding the advice and the gain of the saving that knows its cure, if one does."""
    for cost in diagnosis.savings:
        if cost.fault is fault and _knows_cure(cost):
            advice = saving(cost, diagnosis).advice
            return dataclasses.replace(told, advice=advice, share_now=1 - 1 / cost.speed_up)
    return told


def _knows_cure(cost: AvoidableCost) -> bool:
    """Whether its rule can say more than a finding does, which names a log call more exactly."""
    return cost.kind != "finding" and (cost.kind != "logging" or bool(cost.framework))


def saving(cost: AvoidableCost, diagnosis: Diagnosis) -> Saving:
    if cost.fault and not _knows_cure(cost):
        told = finding(cost.fault, diagnosis)
        return Saving(
            told.culprit, told.summary, told.advice, cost.share, cost.speed_up, told.location, True
        )
    timeline, words, site = diagnosis.shown.timeline, _KINDS[cost.kind], _main_site(cost)
    condition = site and site.purpose.condition
    test = timeline.location(condition) if condition else None
    figures = {
        **cost.figures,
        "share": f"{cost.share:.0%}",
        "call": _call(site),
        "test": f": see `{test.source.rstrip(':')}` at {test.file}:{test.line}" if test else "",
    }
    # A test in the user's own code says how often the work is done, whoever runs the loop.
    is_users = test is not None and "{test}" in words.advice[""]
    advice = words.advice.get("" if is_users else cost.framework, words.advice[""])
    on_a_gpu = any(snapshot.cuda_bytes for snapshot in timeline.snapshots)
    place = (site.purpose.entry or site) if site and words.has_line else None
    return Saving(
        words.culprit.format_map(figures)[:MAX_CULPRIT_CHARS],
        words.summary.format_map(figures) + _ON_A_GPU * on_a_gpu,
        advice.format_map(figures),
        cost.share,
        cost.speed_up,
        timeline.location(place) if place and place.file else None,
    )


def _main_site(cost: AvoidableCost) -> Site | None:
    """The costliest site of the costliest line that asks for the work."""
    sites = summed((part.site, share) for part, share in cost.parts.items() if part.site)
    if not sites:
        return None
    lines = summed((_line_of(site), share) for site, share in sites.items())
    return top({site: share for site, share in sites.items() if _line_of(site) == top(lines)})


def _line_of(site: Site) -> Frame:
    return site.purpose.entry or site.frame


def _call(site: Site | None) -> str:
    if site and site.purpose.routine:
        return f": {site.purpose.routine}()"
    return f": {site.callee}" if site and site.kind == "logging" else ""
