"""How a run was set up, which `compare` needs in order to say what differs between two."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Setup:
    #: By option or by the name before "=". An option that has no value has an empty one.
    arguments: Mapping[str, str] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)  # Only those that affect speed.
    #: Names and versions. In a table, the version of `tiktoken` would be masked as a token.
    packages: tuple[tuple[str, str], ...] = ()
    threads: Mapping[str, int] = field(default_factory=dict)  # By library.
    python: str = ""
    cpu: str = ""
    gpus: tuple[str, ...] = ()
    commit: str = ""
    #: A digest of the changes to tracked files. It is empty if there were none.
    uncommitted: str | None = None
