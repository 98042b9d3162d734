"""Caps what Sacred and TensorBoard keep in memory, and says why a training run slows down."""

from .runtime.imports import OwnImports
from .runtime.version import __version__ as __version__

TYPE_CHECKING = False  # Importing typing here could meet a module of the user's.
if TYPE_CHECKING:
    from .api.checking import check
    from .api.comparing import compare
    from .api.installation import install, track, uninstall, update
    from .api.reports import ChangeReport, Report, RunReport
    from .api.watching import Watched, watch
    from .integrations.sacred.observers import (
        GuardedFileStorageObserver,
        GuardedMongoObserver,
        GuardObserver,
    )
    from .model import Finding, Note
    from .model.errors import InputError
    from .readers.mongo import open_mongo_run
    from .storage.history import History, cap_lists

__all__ = [
    "ChangeReport",
    "Finding",
    "GuardObserver",
    "GuardedFileStorageObserver",
    "GuardedMongoObserver",
    "History",
    "InputError",
    "Note",
    "Report",
    "RunReport",
    "Watched",
    "cap_lists",
    "check",
    "compare",
    "install",
    "open_mongo_run",
    "track",
    "uninstall",
    "update",
    "watch",
]

# Names load on first use, so that the training process imports nothing for reports.
_HOMES = {
    "api.checking": "check",
    "api.comparing": "compare",
    "model.errors": "InputError",
    "api.installation": "install track uninstall update",
    "integrations.sacred.observers": (
        "GuardedFileStorageObserver GuardedMongoObserver GuardObserver"
    ),
    "api.magic": "load_ipython_extension",
    "model": "Finding Note",
    "api.reports": "ChangeReport Report RunReport",
    "readers.mongo": "open_mongo_run",
    "storage.history": "History cap_lists",
    "api.watching": "Watched watch",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names.split():
                with OwnImports():
                    globals()[name] = getattr(__import__(module, globals(), None, [name], 1), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
