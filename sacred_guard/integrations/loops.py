"""Updates in programs whose loggers do not show them: marks, optimizer steps and progress bars."""

from __future__ import annotations

import functools
import inspect
import math
import os
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from time import perf_counter
from types import FrameType, ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

from ..monitor import session
from ..monitor.updates.clock import Trust, is_number
from ..monitor.workers import startup
from ..runtime import lifetime
from ..runtime.boundary import Boundary, report_problem
from ..runtime.libraries import Library
from ..runtime.patches import Patches
from ..runtime.settings import LAUNCHED_VARIABLE, PROGRAM_VARIABLE, Settings
from ..stacks.frames import frames_from
from . import _traceable

if TYPE_CHECKING:
    from ..monitor.recording import Recording

T = TypeVar("T")

#: Items that come faster are marked several at a time, or marking would slow their loop.
_SHORTEST_MARK_SECONDS = 2e-4
_marking = Boundary("marking an update")
_SOURCE_NAMES = {trust: trust.name.lower() for trust in Trust}  # An enum's `name` is slow.


def mark(settings: Settings, trust: Trust, name: str, step: float | None = None) -> None:
    with _marking:
        session.recording(settings).clock.source(_SOURCE_NAMES[trust], trust).mark(name, step)


def marking(items: Iterable[T], mark_one: Callable[[], None]) -> Iterator[T]:
    for item in items:
        mark_one()
        yield item


def patch_optimizers(module: ModuleType, patches: Patches, settings: Settings) -> None:
    def after_step(optimizer: object, *_: object) -> None:
        with _marking:
            session.recording(settings).optimizer_stepped(optimizer)
        mark(settings, Trust.OPTIMIZER, "step")

    if hasattr(module, "register_optimizer_step_post_hook"):  # From torch 2.0 on.
        hook = _traceable.unless_compiling(after_step)
        patches.on_undo(module.register_optimizer_step_post_hook(hook).remove)


def patch_tqdm(module: ModuleType, patches: Patches, settings: Settings) -> None:
    iterating: set[int] = set()
    counts: dict[str, int] = {}  # Items so far, by the line of the loop.
    stock_iterate = module.tqdm.__iter__

    def mark_bar(bar: Any, name: str, step: float | None = None) -> None:
        """A worker's bar only shows its share of the work that an ancestor's updates count."""
        if patches.active and not startup.is_reporting():
            mark(settings, Trust.PROGRESS_BAR, name, step)
            with _marking:
                _Total.follow(bar, session.recording(settings))

    @functools.wraps(stock_iterate)
    def iterate(bar: Any) -> Iterator[Any]:
        name, items = _place_of_bar(sys._getframe()), stock_iterate(bar)
        stride, waiting, last_mark = 1, 0, -math.inf
        try:
            iterating.add(id(bar))
            for item in items:
                waiting += 1
                if waiting >= stride:
                    now = perf_counter()
                    seconds_each = max(now - last_mark, 1e-9) / waiting
                    stride = min(2 * stride, 1 + int(_SHORTEST_MARK_SECONDS / seconds_each))
                    counts[name] = counts.get(name, 0) + waiting
                    waiting, last_mark = 0, now
                    mark_bar(bar, name, counts[name])
                yield item
        finally:
            iterating.discard(id(bar))
            items.close()  # Closes the bar, as leaving the loop would.

    def update(original: Any, bar: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(bar, *args, **kwargs)
        if id(bar) not in iterating:
            step = None if getattr(bar, "disable", True) else bar.n
            mark_bar(bar, _place_of_bar(sys._getframe()), step)
        return result

    patches.replace(module.tqdm, "__iter__", iterate)
    patches.wrap(module.tqdm, "update", update)


def _place_of_bar(frame: FrameType | None) -> str:
    while frame and str(frame.f_globals.get("__name__")).startswith(("tqdm", "sacred_guard")):
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else ""


class _Total:
    """Tells how many steps are left, from a bar that has spanned the whole run so far."""

    def __init__(self, bar: Any, recording: Recording) -> None:
        self._bar, self._recording = weakref.ref(bar), recording
        self._began, self._steps, self._done = recording.clock.now(), recording.cutter.steps, bar.n

    @classmethod
    def follow(cls, bar: Any, recording: Recording) -> None:
        if cls not in map(type, recording.pollers) and _share_left(bar):
            recording.pollers.append(cls(bar, recording))

    def __call__(self) -> None:
        bar: Any = self._bar()
        recording, origin = self._recording, self._recording.cutter.origin
        recording.steps_left = None
        if not _share_left(bar):
            recording.pollers.remove(self)
        elif bar.n > self._done and self._began - origin < 0.1 * (recording.clock.now() - origin):
            steps_per_item = (recording.cutter.steps - self._steps) / (bar.n - self._done)
            recording.steps_left = float(round((bar.total - bar.n) * steps_per_item))


def _share_left(bar: Any) -> float:
    """Zero for a bar that is closed, hidden or has no total."""
    if getattr(bar, "disable", True) or not is_number(bar.total) or not is_number(bar.n):
        return 0
    return max(0.0, 1 - float(bar.n / bar.total)) if bar.total else 0


LIBRARIES = (
    Library("torch.optim.optimizer", patch_optimizers),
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
        script = arguments[0]
        if script == "-m":  # Python has not yet put the module's file in its place.
            script = getattr(sys, "orig_argv", arguments)[-len(arguments)]
        scripts = {script, os.environ.get(PROGRAM_VARIABLE, script)}
        files = set(map(os.path.basename, scripts))
        modules = {file.removesuffix(".py") for file in files}
        return self.module in {"__main__", *scripts, *files, *modules}

    def patch(self, module: ModuleType) -> bool:
        *path, name = self._name.split(".")
        try:
            owner = functools.reduce(getattr, path, module)
            stored = inspect.getattr_static(owner, name)
        except AttributeError:
            return False
        if isinstance(stored, (staticmethod, classmethod)):
            marked: Any = type(stored)(_traceable.preceded_by(self, stored.__func__))
        else:
            marked = _traceable.preceded_by(self, getattr(owner, name))
        self._patches.replace(owner, name, marked)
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

    def __call__(self) -> None:
        self._called = True
        if self._patches.active:
            mark(self._settings, Trust.MARKED, self._name)

    def __reduce__(self) -> tuple[Any, ...]:
        """cloudpickle copies a script's class with its methods. In the copy this does nothing."""
        return functools.partial, (int,)

    def _report_if_unused(self) -> None:
        if not self._called and os.environ.get(LAUNCHED_VARIABLE, str(os.getpid())) == str(
            os.getpid()
        ):
            report_problem(
                "update", f"update={self._settings.update} was never called in this process"
            )
