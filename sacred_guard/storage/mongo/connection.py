"""Reaches a server quickly, or says why not, and never repeats a password."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import pymongo
from pymongo.collection import Collection
from pymongo.database import Database
from pymongo.errors import ConnectionFailure, OperationFailure, PyMongoError

from ...errors import InputError, redact
from .streams import Document

PASSWORD_VARIABLE = "SACRED_GUARD_MONGO_PASSWORD"
_CONNECT_SECONDS = 3
_SILENCE_SECONDS = 120
_LOGIN_CODES = (13, 18)


def require_server(runs: Collection[Document]) -> None:
    with _explained(address_of(runs.database)), pymongo.timeout(_CONNECT_SECONDS):
        runs.find_one({}, {"_id": 1})


def address_of(database: Database[Document]) -> str:
    """Without any login."""
    nodes = sorted(database.client.topology_description.server_descriptions())
    return f"mongodb://{','.join(f'{host}:{port}' for host, port in nodes)}/{database.name}"


@contextmanager
def connect(url: str) -> Iterator[Database[Document]]:
    """The database that the address names. Any error of the server becomes an `InputError`."""
    options: dict[str, Any] = {}
    if PASSWORD_VARIABLE in os.environ:
        options["password"] = os.environ[PASSWORD_VARIABLE]
    with _explained(redact(url)):
        try:
            client: pymongo.MongoClient[Document] = pymongo.MongoClient(
                url,
                serverSelectionTimeoutMS=1000 * _CONNECT_SECONDS,
                connectTimeoutMS=1000 * _CONNECT_SECONDS,
                socketTimeoutMS=1000 * _SILENCE_SECONDS,
                **options,
            )
            named = urlsplit(url).path.strip("/")
        except (ValueError, PyMongoError) as error:
            # The parser's own message can quote a piece of the password.
            reason = (
                "special characters in a password must be percent-encoded" if "@" in url else error
            )
            raise InputError(f"{redact(url)} is not a valid address: {reason}") from None
        with client:
            if not named:
                raise InputError(f"{redact(url)} names no database: add one, as in /sacred")
            yield client.get_default_database()


@contextmanager
def _explained(address: str) -> Iterator[None]:
    try:
        yield
    except PyMongoError as error:
        if isinstance(error, OperationFailure) and error.code in _LOGIN_CODES:
            reason = "refused the login; check the user, the password and authSource"
        elif isinstance(error, ConnectionFailure):
            reason = "cannot be reached: " + re.split(r" \(configured|, Timeout", str(error))[0]
        else:
            reason = f"failed: {error}"
        raise InputError(redact(f"{address} {reason}")) from None
