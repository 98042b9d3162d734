"""Wrappers that do nothing when traced. `torch.compile` skips all the guard's other code.

These wrappers sit inside functions that a program compiles whole. A break in the graph there would
be an error with `fullgraph=True`, and would otherwise change which operations are fused.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any


def unless_compiling(action: Callable[..., None]) -> Callable[..., None]:
    def act(*args: Any) -> None:
        if not getattr(sys.modules.get("torch.compiler"), "is_compiling", bool)():
            action(*args)

    return act


def preceded_by(action: Callable[[], None], function: Callable[..., Any]) -> Callable[..., Any]:
    act = unless_compiling(action)

    @functools.wraps(function)
    def marked(*args: Any, **kwargs: Any) -> Any:
        act()
        return function(*args, **kwargs)

    return marked
