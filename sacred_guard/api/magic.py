"""`%load_ext sacred_guard`, and the cell magic `%%guard`."""

from __future__ import annotations

import ast
import shlex
from types import CodeType
from typing import Any

from IPython.core.error import UsageError
from IPython.display import display

from ..model.errors import InputError
from ..runtime.boundary import Boundary
from ..runtime.settings import Settings
from .watching import watch


def load_ipython_extension(shell: Any) -> None:
    def guard(line: str, cell: str) -> object:
        """Run the cell under sacred-guard, and show its report.

        Settings may follow, as in `%%guard watch_only=on horizon=48h`.
        """
        settings = _settings_in(line)
        statements, last_value = _compiled(shell, cell)
        watched = None
        try:
            with watch(**settings) as watched:
                exec(statements, shell.user_global_ns, shell.user_ns)
                return eval(last_value, shell.user_global_ns, shell.user_ns)
        finally:  # A slow cell is often interrupted, and its report is wanted most then.
            if watched:
                with Boundary("showing the report of a cell"):
                    display(watched.report)

    shell.register_magic_function(guard, "cell")


def _settings_in(line: str) -> dict[str, str]:
    settings = {name: value for name, _, value in (w.partition("=") for w in shlex.split(line))}
    try:
        Settings.load(**settings)
    except (InputError, TypeError) as error:
        raise UsageError(f"%%guard takes settings as NAME=VALUE: {error}") from None
    return settings


def _compiled(shell: Any, cell: str) -> tuple[CodeType, CodeType]:
    """Compile the cell's statements, and apart from them the last expression, which is shown.

    `shell.run_cell` would swallow an exception, and "Run all" would then go on to the next cell.
    """
    source = "\n" + shell.transform_cell(cell)  # The first line of the cell is `%%guard`.
    name = shell.compile.cache(source, shell.displayhook.prompt_count)
    module = shell.transform_ast(shell.compile.ast_parse(source, name))
    has_value = module.body and isinstance(module.body[-1], ast.Expr)
    value = module.body.pop().value if has_value else ast.Constant(None)
    expression = ast.fix_missing_locations(ast.Expression(value))
    return shell.compile(module, name, "exec"), shell.compile(expression, name, "eval")
