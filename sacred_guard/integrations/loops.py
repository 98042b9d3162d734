"""Updates in programs whose loggers do not show them: marks, optimizer steps and progress bars."""

from __future__ import annotations

import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from types import FrameType, ModuleType
from typing import Any, TypeVar

from ..monitor import current
from ..monitor.clock import Trust
from ..monitor.frames import frames_from
from ..runtime import lifetime
from ..runtime.boundary import Boundary, report_problem
from ..runtime.libraries import Library
from ..runtime.patches import Patches
from ..runtime.settings import LAUNCHED_VARIABLE, PROGRAM_VARIABLE, Settings

T = TypeVar("T")

_marking = Boundary("marking an update")
_SOURCE_NAMES = {trust: trust.name.lower() for trust in Trust}  # An enum's `name` is slow.


def mark(settings: Settings, trust: Trust, name: str, step: float | None = None) -> None:
    with _marking:
        clock = current.recording(settings).clock
        source = clock.source(_SOURCE_NAMES[trust], trust)
        is_first = not source.steps
        source.mark(name, step)
        if is_first and trust is Trust.MARKED:
            clock.take_lead(_SOURCE_NAMES[trust], name)


def marking(items: Iterable[T], mark_one: Callable[[], None]) -> Iterator[T]:
    for item in items:
        mark_one()
        yield item


def patch_optimizers(module: ModuleType, patches: Patches, settings: Settings) -> None:
    def after_step(*_: object) -> None:
        compiler = sys.modules.get("torch.compiler")
        if not (compiler and getattr(compiler, "is_compiling", bool)()):
            mark(settings, Trust.OPTIMIZER, "step")

    if hasattr(module, "register_optimizer_step_post_hook"):  # From torch 2.0 on.
        patches.on_undo(module.register_optimizer_step_post_hook(after_step).remove)


def patch_data_loader(module: ModuleType, patches: Patches, settings: Settings) -> None:
    """In a DataLoader's worker, each batch is an update."""

    def fetch(original: Any, *args: Any) -> Any:
        if sys.modules["torch.utils.data"].get_worker_info():
            mark(settings, Trust.MARKED, "batch")
        return original(*args)

    for fetcher in (module._MapDatasetFetcher, module._IterableDatasetFetcher):
        patches.wrap(fetcher, "fetch", fetch)


def patch_tqdm(module: ModuleType, patches: Patches, settings: Settings) -> None:
    iterating: set[int] = set()

    def place(frame: FrameType | None) -> str:
        while frame and frame.f_globals.get("__name__", "").startswith(("tqdm", "sacred_guard")):
            frame = frame.f_back
        return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else ""

    def iterate(original: Any, bar: Any) -> Iterator[Any]:
        name = place(sys._getframe())
        iterating.add(id(bar))
        try:
            yield from marking(original(bar), lambda: mark(settings, Trust.PROGRESS_BAR, name))
        finally:
            iterating.discard(id(bar))

    def update(original: Any, bar: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(bar, *args, **kwargs)
        if id(bar) not in iterating:
            step = None if getattr(bar, "disable", True) else bar.n
            mark(settings, Trust.PROGRESS_BAR, place(sys._getframe()), step)
        return result

    patches.wrap(module.tqdm, "__iter__", iterate)
    patches.wrap(module.tqdm, "update", update)


LIBRARIES = (
    Library("torch.optim.optimizer", patch_optimizers),
    Library("torch.utils.data._utils.fetch", patch_data_loader),
    Library("tqdm.std", patch_tqdm),
)


class UpdateFunction:
    """Makes each call of MODULE:FUNCTION, or of MODULE:CLASS.METHOD, one update."""

    def __init__(self, patches: Patches, settings: Settings) -> None:
        self.module, _, self._name = settings.update.partition(":")
        self._patches, self._settings = patches, settings
        self._called = False
        patches.on_undo(lifetime.at_exit(self._report_if_unused))

    @property
    def is_in_main(self) -> bool:
        """A script is not imported, so its functions have to be caught as it defines them."""
        arguments = getattr(sys, "argv", [""])
        script = os.environ.get(PROGRAM_VARIABLE) or arguments[0]
        names = {script, os.path.basename(script), os.path.basename(script).removesuffix(".py")}
        return self.module in {"__main__", *names}

    def patch(self, module: ModuleType) -> bool:
        *path, name = self._name.split(".")
        try:
            owner = functools.reduce(getattr, path, module)
            stored = inspect.getattr_static(owner, name)
        except AttributeError:
            return False
        if isinstance(stored, (staticmethod, classmethod)):
            self._patches.replace(owner, name, type(stored)(self._marked(stored.__func__)))
        else:
            self._patches.replace(owner, name, self._marked(getattr(owner, name)))
        return True

    def patch_main_once_defined(self) -> None:
        if self.patch(sys.modules["__main__"]) or sys.gettrace():  # A debugger keeps its place.
            return

        def on_line(frame: FrameType, event: str, argument: object) -> Any:
            done = True
            with Boundary("looking for the update function"):
                done = self.patch(sys.modules["__main__"])
            if done:
                sys.settrace(None)
                frame.f_trace = None
            return None if done else on_line

        def is_script(frame: FrameType) -> bool:
            return (
                frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") == "__main__"
            )

        for frame in filter(is_script, frames_from(sys._getframe())):
            frame.f_trace = on_line
        sys.settrace(lambda frame, *_: on_line if is_script(frame) else None)

    def _marked(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def marked(*args: Any, **kwargs: Any) -> Any:
            self._called = True
            if self._patches.active:
                mark(self._settings, Trust.MARKED, self._name)
            return function(*args, **kwargs)

        return marked

    def _report_if_unused(self) -> None:
        if not self._called and os.environ.get(LAUNCHED_VARIABLE, str(os.getpid())) == str(
            os.getpid()
        ):
            report_problem(
                "update", f"update={self._settings.update} was never called in this process"
            )
