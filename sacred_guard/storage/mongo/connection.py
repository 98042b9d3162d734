"""Reaches a server quickly, or says why not, and never repeats a password."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote, unquote, urlencode

from ...model.errors import InputError
from ...runtime.secrets import redact
from .documents import Collection, Database, Document, as_stored
from .failures import is_forbidden, reason_for

PASSWORD_VARIABLE = "SACRED_GUARD_MONGO_PASSWORD"
_CONNECT_SECONDS = 3
_SILENCE_SECONDS = 120
#: The options that decide whether a server can be reached. None of them can hold a secret.
_REACHING_OPTIONS = (
    "tls",
    "tlsCAFile",
    "tlsCertificateKeyFile",
    "tlsCRLFile",
    "tlsAllowInvalidCertificates",
    "tlsAllowInvalidHostnames",
    "authMechanism",
    "replicaSet",
    "directConnection",
    "loadBalanced",
    "retryWrites",
)


def for_writing(runs: Collection) -> Database:
    """Return the collection's database, set so that a read shows the write before it.

    The guard decides from what it reads what to write and remove. So whatever the user's client
    prefers, it needs the primary, its newest data, and writes that are acknowledged.
    """
    import pymongo.read_concern

    concern = runs.write_concern if runs.write_concern.acknowledged else pymongo.WriteConcern(w=1)
    return runs.database.with_options(
        as_stored(),
        pymongo.ReadPreference.PRIMARY,
        concern,
        pymongo.read_concern.ReadConcern("local"),
    )


def require_server(runs: Collection) -> None:
    import pymongo

    with _explained(address_of(runs.database)), pymongo.timeout(_CONNECT_SECONDS):
        runs.find_one({}, {"_id": 1})


def address_of(database: Database) -> str:
    """Name the database, without any login or option."""
    nodes = sorted(database.client.topology_description.server_descriptions())
    return f"mongodb://{','.join(_node(*node) for node in nodes)}/{quote(database.name)}"


def _node(host: str, port: int | None) -> str:
    if port is None:  # The path of a Unix socket.
        return quote(host, safe="")
    return f"[{quote(host, safe=':')}]:{port}" if ":" in host else f"{host}:{port}"


def login_address(database: Database) -> str:
    """Return an address that reaches the database as this client does, given the password."""
    # pymongo has no public way to tell what a client was made with.
    client_options, address = database.client.options, address_of(database)
    given = {name.lower(): value for name, value in client_options._options.items()}
    # Any other option of TLS turns it on, too.
    given["tls"] = True if client_options.pool_options._ssl_context else None
    options = {
        name: _option(name, given[name.lower()])
        for name in _REACHING_OPTIONS
        if given.get(name.lower()) is not None
    }
    if login := client_options.pool_options._credentials:
        options["authSource"] = login.source
        if login.username:
            address = address.replace("://", f"://{quote(login.username, safe='')}@")
    return f"{address}?{urlencode(options, quote_via=quote)}" if options else address


def _option(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return os.path.abspath(value) if name.endswith("File") else str(value)


def names_in(url: str) -> tuple[str, str]:
    """Return the database and collection in `mongodb://host/db.collection`, or empty names."""
    path = url.partition("://")[2].partition("?")[0].partition("/")[2]
    database, _, collection = unquote(path.strip("/")).partition(".")
    return database, collection


@contextmanager
def connect(url: str) -> Iterator[Database]:
    """Open the database that the address names. Errors of the server become `InputError`."""
    import pymongo.errors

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
        except (ValueError, pymongo.errors.PyMongoError) as error:
            # The parser's own message can quote a piece of the password.
            reason = (
                "special characters in a password must be percent-encoded"
                if redact(url) != url
                else error
            )
            hint = f" (set {PASSWORD_VARIABLE})" * ("password is required" in str(reason))
            raise InputError(f"{redact(url)} is not a valid address: {reason}{hint}") from None
        with client:
            if not (name := names_in(url)[0]):
                raise InputError(f"{redact(url)} names no database: add one, as in /sacred")
            yield client[name]


@contextmanager
def _explained(address: str) -> Iterator[None]:
    from pymongo.errors import ConnectionFailure, PyMongoError

    try:
        yield
    except PyMongoError as error:
        if is_forbidden(error):
            reason = "refused the login; check the user, its rights, the password and authSource"
        elif isinstance(error, ConnectionFailure):
            reason = f"cannot be reached: {reason_for(error)}"
        else:
            reason = f"failed: {reason_for(error)}"
        raise InputError(redact(f"{address} {reason}")) from None
