"""Masks secrets in text."""

import re

_URL_PASSWORD = re.compile(r"(://[^/:@\s\"]*:)[^\s\"]*@")
_OPTION_PASSWORD = re.compile(r"((?:password|session_token)[=:])[^&\s\"]+", re.IGNORECASE)


def redact(text: str) -> str:
    """Hide the passwords of any URL in the text."""
    return _OPTION_PASSWORD.sub(r"\1***", _URL_PASSWORD.sub(r"\1***@", text))
