"""Tells what a stack's work is for, from the libraries' frames and from gradient mode.

The names of the user's own functions play no part. Each pattern matches `module:function`, without
the class, which py-spy and Python before 3.11 do not give.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from ..model.recorded.places import Activity, Frame, Framework, Mechanism, Purpose
from .blocks import blocks_around
from .frames import Call

_LIGHTNING = r"(lightning\.(pytorch|fabric)|pytorch_lightning|lightning_fabric)"
_SB3 = r"(stable_baselines3|sb3_contrib)"

#: All that runs below these frames belongs to them. Of several on a stack, the first here counts.
_ENCLOSING: dict[Activity, tuple[str, ...]] = {
    "checkpoint": (
        r"torch\.serialization:save|torch\.distributed\.checkpoint\..*|safetensors\..*:save.*",
        rf"{_LIGHTNING}\.trainer\.trainer:save_checkpoint",
        r"transformers\..*:(_save_checkpoint|save_model|save_pretrained)",
        r"accelerate\.accelerator:save_(state|model)",
        rf"{_SB3}\..*:save(_replay_buffer)?",
        r"keras\..*:save(_model|_weights)?|orbax\.checkpoint\..*|flax\.training\.checkpoints:.*",
    ),
    "evaluation": (
        rf"{_LIGHTNING}\.loops\.evaluation_loop:run",
        r"transformers\.trainer\w*:(evaluate|predict)",
        rf"{_SB3}\..*\.evaluation:evaluate_policy",
        r"keras\..*\.(trainer|training):evaluate",
    ),
    "environment": (r"(gym|gymnasium|pettingzoo|dm_env|dm_control|envpool|.*\.vec_env)[.:].*",),
    "data": (
        r"(torch\.utils\.data|tensorflow\.python\.data|datasets)[.:].*",
        rf"{_LIGHTNING}\.loops\.fetchers:.*|accelerate\.data_loader:.*",
        rf"{_SB3}\..*buffers?:(sample|get)",
    ),
}
#: These call each other, as an optimizer calls its closure, so the innermost on a stack counts.
_NESTING: dict[Activity, tuple[str, ...]] = {
    "communication": (
        r"torch\.distributed\.distributed_c10d:.*|torch\.nn\.parallel\.distributed:_sync_.*",
        r"(horovod|mpi4py)[.:].*",
    ),
    "backward": (
        r"torch\.(_tensor|autograd):(backward|grad)|tensorflow\..*\.backprop:gradient",
        rf"({_LIGHTNING}|accelerate)\..*:backward",
    ),
    "optimizer": (
        r"torch\.(optim\..*|nn\.utils\.clip_grad:.*|amp\.grad_scaler:.*|nn\..*:zero_grad)",
        rf"keras\..*optimizers\..*|optax\..*|{_SB3}\.common\.utils:polyak_update",
        rf"{_LIGHTNING}\..*:optimizer_(step|zero_grad)",
    ),
    "forward": (
        r"torch\.(nn\.modules\.module:_call_impl|nn\.functional:.*|distributions\..*)",
        rf"{_LIGHTNING}\..*:_?training_step|transformers\.trainer:compute_loss",
        rf"{_SB3}\..*(policies|distributions):.*",
    ),
    "logging": (
        rf"{_LIGHTNING}\.(core\.module:log|.*\.logger_connector\..*|callbacks\.progress\..*)",
        r"transformers\.trainer:log|tqdm\.\w+:(update|refresh|set_postfix|set_description)",
    ),
}
#: Of several on a stack, the first here counts.
_MECHANISMS: dict[Mechanism, str] = {
    "compiling": r"torch\._dynamo\.convert_frame:.*|torch\._inductor\.compile_fx:.*",
    "anomaly_trace": r"torch\.fx\.traceback:format_stack",
    "loading_here": r"torch\.utils\.data\._utils\.fetch:fetch",
    "starting_workers": r"torch\.utils\.data\.dataloader:(_get_iterator|_shutdown_workers)",
    "awaiting_batch": r"torch\.utils\.data\.dataloader:_try_get_data",
    "dummy_vec_env": rf"{_SB3}\..*\.dummy_vec_env:step_wait",
    "sync_vector_env": r"gym(nasium)?\.vector\.sync_vector_env:step(_wait)?",
    "progress_bar": rf"{_LIGHTNING}\.callbacks\.progress\..*|tqdm\.\w+:refresh",
}
_FRAMEWORKS: dict[Framework, str] = {
    "lightning": r"(lightning\.pytorch|pytorch_lightning)\.trainer\.trainer:fit",
    "transformers": r"transformers\.trainer:train",
    "sb3": rf"{_SB3}\..*:learn",
    "keras": r"keras\..*:fit",
}
#: A first pass, so that most frames are spared the patterns, and a plain program their compiling.
_PACKAGES = re.compile(
    r"torch|(pytorch_)?lightning|transformers|accelerate|safetensors|datasets|stable_baselines3|sb3"
    r"|keras|tensorflow|orbax|optax|flax|gym|pettingzoo|dm_|envpool|horovod|mpi4py|tqdm|.*\.vec_env"
)
#: The user decides how often, or in which process, these run, so their line is worth knowing.
_PLACED = ("checkpoint", "evaluation", "environment", "data")


class _Marks(NamedTuple):
    activity: Activity | None = None
    mechanism: Mechanism = ""
    framework: Framework = ""


def purpose_of(stack: Sequence[Call]) -> Purpose:
    """Return the purpose of a stack, which is given innermost first."""
    # Torch pickles a tensor by calling `torch.save`, which is then no checkpoint.
    pickling = (depth for depth, call in enumerate(stack) if call.module == "torch.storage")
    stack = stack[max(pickling, default=0) :]
    marks = [_marks_of(call.module, call.function) for call in stack]
    depths = {each.activity: depth for depth, each in enumerate(marks) if each.activity}
    activity = next((each for each in (*_ENCLOSING, *depths) if each in depths), None)
    if activity == "forward" and "backward" in depths:  # It recomputes activations.
        activity = "backward"
    mechanisms = {each.mechanism for each in marks}
    purpose = Purpose(
        activity or "other",
        next((each for each in _MECHANISMS if each in mechanisms), ""),
        next((each.framework for each in marks if each.framework), ""),
    )
    # What the library calls back, such as a dataset or a layer, is not the place to change.
    begins = max(depths.values(), default=0)
    if activity in _PLACED:
        begins = depths[activity]
    return _with_place(purpose, [call for call in stack[begins:] if call.is_users])


def _with_place(purpose: Purpose, users: Sequence[Call]) -> Purpose:
    """Add what the user's frames around the work, innermost first, say about it."""
    blocks = [blocks_around(call.file, call.line) for call in users]
    no_grad = [depth for depth, each in enumerate(blocks) if each.no_grad]
    tested = [depth for depth, each in enumerate(blocks) if each.condition]
    if not users or not (no_grad or tested or purpose.activity in _PLACED):
        return purpose
    depth = 0
    if no_grad:  # The place is outside the function that turns gradients off, unless it trains.
        outside = [each for each in tested if each > no_grad[-1]]
        tested = outside or [each for each in tested if each == no_grad[-1]]
        depth = min(no_grad[-1] + (not users[no_grad[-1]].in_loop), len(users) - 1)
    depth = tested[0] if tested else depth
    call = users[depth]
    entry = Frame(call.function, call.file, call.line)
    return purpose._replace(
        entry=entry,
        routine=users[depth - 1].function if depth else "",
        condition=entry._replace(line=blocks[depth].condition) if tested else None,
        no_grad=bool(no_grad),
    )


@functools.lru_cache(maxsize=4096)
def _marks_of(module: str, function: str) -> _Marks:
    if function == "<module>" or not _PACKAGES.match(module):  # An import is no activity.
        return _Marks()
    name = f"{module}:{function}"
    activities = {**_ENCLOSING, **_NESTING}.items()
    return _Marks(
        next((each for each, marks in activities if re.fullmatch("|".join(marks), name)), None),
        next((each for each, mark in _MECHANISMS.items() if re.fullmatch(mark, name)), ""),
        next((each for each, mark in _FRAMEWORKS.items() if re.fullmatch(mark, name)), ""),
    )
