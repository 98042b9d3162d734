"""Tells an outage, which passes by itself, from a refusal, which does not."""

from __future__ import annotations

import re
from typing import Any

from .documents import bson

# The codes are those of the server's error_codes.yml.
_UNREACHABLE_MEMBER = {6, 7, 89, 133, 262, 9001}
_CHANGE_OF_PRIMARY = {91, 189, 10107, 11600, 11602, 13435, 13436}
_INTERRUPTED_READ = {43, 50, 175, 237, 11601}
_FORBIDDEN = {13, 18, 8000}  # The last is what Atlas answers.
_TOO_LARGE = {10334, 17419, 17420}


def _errors() -> Any:
    import pymongo.errors

    return pymongo.errors


def failures() -> tuple[type[Exception], ...]:
    """Return all that sending can raise. `OSError` comes from the local files that are sent."""
    return _errors().PyMongoError, bson().errors.BSONError, OSError


def is_outage(error: BaseException) -> bool:
    passing = _UNREACHABLE_MEMBER | _CHANGE_OF_PRIMARY | _INTERRUPTED_READ
    return isinstance(error, _errors().ConnectionFailure) or bool(_codes(error) & passing)


def is_forbidden(error: BaseException) -> bool:
    return bool(_codes(error) & _FORBIDDEN)


def is_too_large(error: BaseException) -> bool:
    return isinstance(error, _errors().DocumentTooLarge) or bool(_codes(error) & _TOO_LARGE)


def reason_for(error: BaseException) -> str:
    """Return the message without the command, documents and topology that pymongo adds."""
    if "reports wire version" in str(error):
        return _too_old()
    message = next(iter(_causes(error)), {}).get("errmsg", str(error))
    return re.split(r" \(configured|, Timeout|, full error| \{", message)[0][:200]


def _too_old() -> str:
    import pymongo.common

    return (
        f"the server is older than MongoDB {pymongo.common.MIN_SUPPORTED_SERVER_VERSION}, which "
        f"pymongo {pymongo.version} needs: upgrade it, or install 'pymongo<4.18' for MongoDB 4.2, "
        "'pymongo<4.14' for 4.0, or 'pymongo<4.11' for 3.6"
    )


def _codes(error: BaseException) -> set[object]:
    return {cause.get("code") for cause in _causes(error)}


def _causes(error: BaseException) -> list[dict[str, str]]:
    """Return the errors that a bulk write lists, and the one that any other command has."""
    details = dict(error.details or {}) if isinstance(error, _errors().OperationFailure) else {}
    return [*details.get("writeErrors", ()), *details.get("writeConcernErrors", ()), details]
