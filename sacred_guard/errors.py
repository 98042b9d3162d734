"""The error that users see, and the hiding of passwords in any message."""

from __future__ import annotations

import re

_URL_PASSWORD = re.compile(r"(://[^/:@\s\"]*:)[^\s\"]*@")
_OPTION_PASSWORD = re.compile(r"((?:password|session_token)[=:])[^&\s\"]+", re.IGNORECASE)


class InputError(Exception):
    """A path, address or setting that cannot be used. The message names the cause."""


def redact(text: str) -> str:
    """Hide the passwords of any URL in the text."""
    return _OPTION_PASSWORD.sub(r"\1***", _URL_PASSWORD.sub(r"\1***@", text))
