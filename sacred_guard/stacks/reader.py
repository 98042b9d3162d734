"""Turns the stacks of this process's threads into sites."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from itertools import dropwhile, takewhile
from types import CodeType, FrameType

from ..model import Site
from ..runtime.libraries import is_logger
from . import user_code
from .frames import Call, Trace, frames_from, stack_of
from .log_lines import LogLines
from .sites import is_learning, site_of

_MAX_CODES, _MAX_STACKS = 20_000, 500


class StackReader:
    """Gives each stack its site, and remembers it: the CPU's caches go cold between samples."""

    def __init__(self) -> None:
        #: By the id of a code, which is held so that its id is not reused.
        self._calls: dict[int, tuple[Call, LogLines | None, CodeType]] = {}
        self._sites: dict[tuple[tuple[int, ...], ...], Site | None] = {}
        self._loop: set[int] = set()

    def note_loop(self, frame: FrameType | None) -> None:
        """Given the frame that counts an update, remember those that called the logger."""
        frames = dropwhile(_is_loggers, frames_from(frame))
        loop = {id(each.f_code) for each in frames}
        if loop != self._loop:
            self._loop, self._sites = loop, {}

    def site(self, stack: Sequence[Trace]) -> Site | None:
        if not stack:
            return None
        codes, lines, _ = zip(*stack)
        key, sites = (tuple(map(id, codes)), lines), self._sites
        if key not in sites:
            if len(sites) > _MAX_STACKS or len(self._calls) > _MAX_CODES:
                sites = self._sites = {}
                self._calls = {}
            self._correct_log_lines(stack)
            sites[key] = site_of(self.calls(stack))
        return sites[key]

    def users_site(self, stack: Sequence[Trace]) -> Site | None:
        """The site that the stack would have if the user's innermost line had called no library.

        It keeps the purpose, since the code just before a library's call mostly has the same.
        """
        depths = [depth for depth, call in enumerate(self.calls(stack)) if call.is_users]
        site, whole = self.site(stack[depths[0] :] if depths else stack), self.site(stack)
        return site._replace(purpose=whole.purpose) if site and whole and not whole.waits else site

    def calls(self, stack: Sequence[Trace]) -> list[Call]:
        """Describe each frame, without those that a forked worker has kept from its parent."""
        return list(takewhile(_is_not_bootstrap, map(self.call, stack)))

    def describe(self, thread: threading.Thread) -> str:
        site = self.users_site(stack_of(thread.ident or 0))
        return f"{site.function} ({site.file})" if site else thread.name

    def _correct_log_lines(self, stack: Sequence[Trace]) -> None:
        """Learn from a stack which of its lines are no log calls after all, and which are.

        In `add_scalar("loss", train_step(batch))`, the work is not done for the log's sake. And
        `agent.record(step)` is a log call only if `record` turns out to be a logger's.
        """
        calls = self.calls(stack)
        is_training = any(map(is_learning, calls))
        for depth, (code, line, _) in enumerate(stack[: len(calls)]):
            if logging := self._calls[id(code)][1]:
                # The outermost comes last and so decides, as a wrapper around a logger's does.
                news = [logging.note_callee(line, c.function, c.module) for c in calls[:depth]]
                if (is_training and logging.excuse(line)) or any(news):
                    self._sites = {}

    def call(self, trace: Trace) -> Call:
        code, line, namespace = trace
        if id(code) not in self._calls:
            module, is_users = str(namespace.get("__name__")), user_code.is_users(namespace)
            if is_users:
                file = user_code.short_name(code.co_filename)
            else:
                file = f"{module.partition('.')[0]}/{os.path.basename(code.co_filename)}"
            call = Call(module, file, getattr(code, "co_qualname", code.co_name), 0, is_users)
            self._calls[id(code)] = call, LogLines(code, namespace) if is_users else None, code
        call, logging, _ = self._calls[id(code)]
        for_log = logging is not None and line in logging
        return Call(*call[:3], line or 0, call.is_users, id(code) in self._loop, for_log)


def _is_loggers(frame: FrameType) -> bool:
    return is_logger(frame.f_globals.get("__name__"))


def _is_not_bootstrap(call: Call) -> bool:
    return call.module != "multiprocessing.process" or call.function != "_bootstrap"
