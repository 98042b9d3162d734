"""The `compare` command, which says how a run differs from an earlier one."""

from __future__ import annotations

import argparse
import json
from typing import Any

from .showing import console, declare_outputs, save_page


def declare(commands: Any) -> None:
    parser = commands.add_parser(
        "compare", help="say whether a run is slower than an earlier one, or fixed, and why"
    )
    parser.add_argument("before")
    parser.add_argument("after")
    parser.add_argument(
        "--tolerance",
        metavar="SHARE",
        default=argparse.SUPPRESS,
        help="how much longer a step may take before the run is slower (default 5%%)",
    )
    parser.add_argument(
        "--memory-tolerance",
        metavar="SHARE",
        default=argparse.SUPPRESS,
        help="how much peak memory may rise, such as 10%% (by default it is not judged)",
    )
    declare_outputs(parser)
    parser.set_defaults(command=_compare)


def _compare(arguments: argparse.Namespace) -> int:
    from ..api.comparing import compare
    from ..report.views import as_json, html, terminal

    tolerances = {name: text for name, text in vars(arguments).items() if "tolerance" in name}
    change = compare(arguments.before, arguments.after, **tolerances)
    if arguments.html:
        save_page(arguments.html, html.render_change(change))
    if arguments.json:
        print(json.dumps(as_json.change_data(change), indent=2))
    else:
        terminal.show_change(change, console())
    return change.exit_code
