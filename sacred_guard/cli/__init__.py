"""The `sacred-guard` command.

Each subcommand imports what it needs only when it runs, so that `run` starts its program at once.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from typing import NoReturn

from ..model.errors import InputError
from ..runtime.secrets import redact
from ..runtime.version import __version__
from . import attach, check, compare, mongo, repair, run


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(redact(message))  # It repeats the arguments, and one may be an address.


def main(argv: Sequence[str] | None = None) -> int:
    parser = _Parser(
        prog="sacred-guard", description="Says why a training run slows down or grows."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (run, attach, check, compare, repair, mongo):
        module.declare(commands)
    arguments = parser.parse_args(run.separate_program(sys.argv[1:] if argv is None else argv))
    try:
        code: int = arguments.command(arguments)
    except BrokenPipeError:
        return 141
    except (InputError, OSError) as error:
        from ..report.views import printable

        for line in redact(str(error)).split("\n"):
            print(f"sacred-guard: {printable(line)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return code
