"""Notes how DataLoaders, vector environments and debugging aids are used, and changes nothing."""

from __future__ import annotations

import functools
import itertools
import operator
import sys
import weakref
from time import perf_counter
from types import ModuleType
from typing import Any

from ..monitor.heap import graphs
from ..monitor.library_use import NanSearch, VectorStep, autograd_nodes, noted
from ..runtime.boundary import Boundary
from ..runtime.libraries import Library
from ..runtime.patches import Patches
from ..runtime.settings import Settings
from ..system import machine

#: After this many steps of a vector environment the patch is removed, and costs nothing more.
_TIMED_STEPS = 200
#: The same holds after this many batches from new workers.
_TIMED_BATCHES = 8
#: The same holds after this many backward passes with anomaly detection on.
_COUNTED_PASSES = 20
#: Stable-Baselines3 and Gymnasium call these after each environment's step, so their calls time
#: the environments with no patch on them.
_CALLED_AFTER_EACH_ENVIRONMENT = ("_save_obs", "_add_info")
_COSTLY_OPTIONS = ("record_shapes", "profile_memory", "with_stack")


def _patch_loader(module: ModuleType, patches: Patches, settings: Settings) -> None:
    kind = getattr(module, "_MultiProcessingDataLoaderIter", object)
    temporary = Patches()

    def reset(original: Any, iterator: Any, *args: Any, **kwargs: Any) -> Any:
        nonlocal temporary
        with Boundary("noting a DataLoader's workers"):
            if kwargs.get("first_iter"):  # Persistent workers are reset without it.
                seen = noted.get()
                seen.loader_workers = max(seen.loader_workers, iterator._num_workers)
                seen.loader_starts += 1
                # A strong reference would keep the workers of an epoch that is left early alive.
                seen.iterator = weakref.ref(iterator)
                temporary.undo()
                if seen.loader_starts > 1:  # The first steps of all are slow for other reasons.
                    seen.kernel_readings.append({})
                    temporary = Patches()
                    temporary.wrap(kind, "_try_put_index", read_kernel_time)
        return original(iterator, *args, **kwargs)

    def read_kernel_time(original: Any, iterator: Any, *args: Any, **kwargs: Any) -> Any:
        """Read the thread's time in the kernel as a batch arrives and the next is asked for."""
        with Boundary("timing the steps after a start of workers"):
            seen = noted.get()
            if seen.kernel_readings and seen.iterator == weakref.ref(iterator):
                readings = seen.kernel_readings[-1]
                readings[iterator._num_yielded] = machine.kernel_seconds()
                if len(readings) > _TIMED_BATCHES:
                    temporary.undo()
        return original(iterator, *args, **kwargs)

    if hasattr(kind, "_reset") and hasattr(kind, "_try_put_index"):
        patches.on_undo(lambda: temporary.undo())
        patches.wrap(kind, "_reset", reset)


def _patch_profiler(module: ModuleType, patches: Patches, settings: Settings) -> None:
    def start(original: Any, profile: Any, *args: Any, **kwargs: Any) -> Any:
        with Boundary("noting a profiler's options"):
            options = tuple(name for name in _COSTLY_OPTIONS if getattr(profile, name))
            noted.get().profiler_options = options
        return original(profile, *args, **kwargs)

    if hasattr(module.profile, "_start_trace"):
        patches.wrap(module.profile, "_start_trace", start)


def _patch_anomaly_mode(autograd: ModuleType, patches: Patches, settings: Settings) -> None:
    torch, temporary = sys.modules["torch"], Patches()
    passes = itertools.count(1)

    def switch(original: Any, *args: Any, **kwargs: Any) -> None:
        original(*args, **kwargs)
        with Boundary("noting anomaly detection"):
            count_if_on()

    def count_if_on() -> None:
        is_counting = hasattr(autograd._engine_run_backward, "__wrapped__")
        if torch.is_anomaly_enabled() and temporary.active and not is_counting:
            temporary.wrap(autograd, "_engine_run_backward", run_backward)

    def run_backward(original: Any, roots: Any, *args: Any, **kwargs: Any) -> Any:
        with Boundary("counting what anomaly detection searches"):
            if next(passes) >= _COUNTED_PASSES:
                temporary.undo()
            searches = torch.is_anomaly_enabled() and torch.is_anomaly_check_nan_enabled()
            root = next(filter(torch.is_tensor, roots if searches else ()), None)
            sizes = [] if root is None else graphs.gradient_sizes(root)
            # A GPU searches a gradient in less time than it takes to ask it for the answer.
            values = sum(sizes) if root is not None and root.is_cpu else 0
            noted.get().nan_searches.append(NanSearch(autograd_nodes(), len(sizes), values))
        return original(roots, *args, **kwargs)

    node = getattr(sys.modules.get("torch.autograd.graph"), "Node", None)
    if hasattr(node, "_input_metadata"):  # Older releases do not tell a gradient's shape.
        patches.on_undo(temporary.undo)
        patches.wrap(autograd.set_detect_anomaly, "__init__", switch)
        patches.wrap(autograd.detect_anomaly, "__enter__", switch)
        count_if_on()


def _patch_environments(name: str, module: ModuleType, patches: Patches, _: Settings) -> None:
    temporary, owner = Patches(), getattr(module, name)
    calls = itertools.count(1)
    marks: dict[int, list[float]] = {}  # For each vector, when its environments ended their step.

    def step(original: Any, vector: Any, *args: Any, **kwargs: Any) -> Any:
        times = marks[id(vector)] = [perf_counter()]
        try:
            result = original(vector, *args, **kwargs)
        finally:
            marks.pop(id(vector), None)
        with Boundary("timing an environment's step"):
            count = vector.num_envs
            mean = (perf_counter() - times[0]) / count
            slowest = max(map(operator.sub, times[1:], times)) if len(times) > count else mean
            noted.get().vector_steps.append(VectorStep(count, mean, slowest))
            if next(calls) >= _TIMED_STEPS:
                temporary.undo()
        return result

    def mark(original: Any, vector: Any, *args: Any, **kwargs: Any) -> Any:
        marks.get(id(vector), []).append(perf_counter())
        return original(vector, *args, **kwargs)

    patches.on_undo(temporary.undo)
    temporary.wrap(owner, "step_wait" if "step_wait" in vars(owner) else "step", step)
    for method in _CALLED_AFTER_EACH_ENVIRONMENT:
        if hasattr(owner, method):
            temporary.wrap(owner, method, mark)


LIBRARIES = (
    Library("torch.utils.data.dataloader", _patch_loader),
    Library("torch.autograd.profiler", _patch_profiler),
    Library("torch.autograd", _patch_anomaly_mode),
    *(
        Library(module, functools.partial(_patch_environments, name))
        for module, name in (
            ("stable_baselines3.common.vec_env.dummy_vec_env", "DummyVecEnv"),
            ("gymnasium.vector.sync_vector_env", "SyncVectorEnv"),
            ("gym.vector.sync_vector_env", "SyncVectorEnv"),
        )
    ),
)
