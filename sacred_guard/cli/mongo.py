"""The commands `export` and `upload`."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from ..model.errors import InputError

_ADDRESS = "mongodb://host/db"


def declare(commands: Any) -> None:
    parser = commands.add_parser("export", help="write a MongoDB run, whole, into a folder")
    parser.add_argument("address", metavar=f"{_ADDRESS}[.collection]")
    parser.add_argument("--run", required=True, metavar="ID")
    parser.add_argument("--out", required=True, metavar="DIR", type=Path)
    parser.add_argument("--collection-prefix", default="", help="as given to MongoObserver")
    parser.set_defaults(command=_export)

    parser = commands.add_parser("upload", help="send MongoDB what a run could not")
    parser.add_argument("outbox", type=Path, metavar="OUTBOX_DIR")
    parser.add_argument("address", metavar=_ADDRESS)
    parser.set_defaults(command=_upload)


def _export(arguments: argparse.Namespace) -> int:
    from ..readers.mongo import open_mongo_run
    from ..report.views import printable

    prefix = arguments.collection_prefix
    with open_mongo_run(arguments.address, arguments.run, collection_prefix=prefix) as run:
        if (arguments.out / "run.json").exists():
            raise InputError(f"{arguments.out} already holds a run: choose another folder")
        arguments.out.mkdir(parents=True, exist_ok=True)
        run.export(arguments.out)
    print(printable(f"wrote run {arguments.run} to {arguments.out}"))
    return 0


def _upload(arguments: argparse.Namespace) -> int:
    from bson.errors import InvalidBSON

    from ..storage.mongo.connection import connect
    from ..storage.mongo.uploader import send_left_over

    with connect(arguments.address) as database:
        try:
            send_left_over(arguments.outbox, database)
        except InvalidBSON as error:
            raise InputError(f"a file in {arguments.outbox} is damaged: {error}") from None
    print("uploaded")
    return 0
