"""What users are told of inputs that cannot be used."""

from dataclasses import dataclass


class InputError(Exception):
    """A path, address or setting that cannot be used. The message names the cause."""


@dataclass(frozen=True)
class Unreadable:
    """An input that could not be read, and why."""

    path: str
    error: str

    def __str__(self) -> str:
        return self.error if self.error.startswith("mongodb") else f"{self.path}: {self.error}"
