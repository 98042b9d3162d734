"""Keeps the guard's imports and the modules in the user's folder apart.

A project may have its own `statistics.py` or `queue.py`. The guard must not import that file in
place of the library, and the program must not be handed the library in place of that file.
This module is loaded before any other, so it imports nothing that a folder could shadow.
"""

import _thread
import os
import sys
from _frozen_importlib_external import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType

#: Libraries that the guard has loaded under a name that the user's folder defines as well.
_set_aside: "dict[str, ModuleType]" = {}


class OwnImports:
    """Within this block, the calling thread's imports pass over the user's folders.

    Afterwards each name that those folders define means what it meant before. In the usual
    case that no name clashes with a library's, the block changes nothing.
    """

    def __enter__(self) -> None:
        self._thread, folders = _thread.get_ident(), _users_folders()
        self._path = [entry for entry in sys.path if os.path.abspath(entry) not in folders]
        self._clashes = {name for name in _module_names(folders) if self._library(name)}
        self._programs: dict[str, ModuleType] = {}
        self._clashes -= {name for name in self._clashes if self._is_library_already(name)}
        if self._clashes:
            self._programs = self._exchange(_set_aside)
            sys.meta_path.insert(0, self)

    def __exit__(self, *_: object) -> None:
        if self._clashes:
            sys.meta_path.remove(self)
            _set_aside.update(self._exchange(self._programs))
            if linux := _set_aside.get("psutil._pslinux"):
                # psutil looks itself up by name to find /proc, and would meet the user's module.
                vars(linux)["get_procfs_path"] = lambda: "/proc"

    def find_spec(self, name: str, *_: object, **__: object) -> "ModuleSpec | None":
        is_wanted = name in self._clashes and _thread.get_ident() == self._thread
        return self._library(name) if is_wanted else None

    def _library(self, name: str) -> "ModuleSpec | None":
        spec = PathFinder.find_spec(name, self._path)
        return spec if spec and spec.loader else None

    def _is_library_already(self, name: str) -> bool:
        loaded, library = getattr(sys.modules.get(name), "__spec__", None), self._library(name)
        return bool(loaded and library and loaded.origin in (library.origin, "frozen", "built-in"))

    def _exchange(self, modules: "dict[str, ModuleType]") -> "dict[str, ModuleType]":
        """Put these under the names that clash, and return the modules that were there."""

        def clashing(names: "dict[str, ModuleType]") -> "list[str]":
            return [name for name in list(names) if name.partition(".")[0] in self._clashes]

        taken = {name: sys.modules.pop(name) for name in clashing(sys.modules)}
        sys.modules.update({name: modules[name] for name in clashing(modules)})
        return taken


def _users_folders() -> "set[str]":
    """The script's folder, even before Python has put it on the path, and any inside a project."""
    script = next(iter(getattr(sys, "argv", ())), "")
    homes = {os.path.dirname(os.path.realpath(script))} if os.path.isfile(script) else set()
    try:
        homes.add(os.getcwd())
    except FileNotFoundError:  # The working folder was removed, so nothing in it can clash.
        return homes
    entries = {os.path.abspath(entry) for entry in sys.path if isinstance(entry, str)}
    inside = tuple(os.path.join(home, "") for home in homes)
    installed = (sys.prefix, sys.base_prefix)
    return {
        folder
        for folder in homes | {entry for entry in entries if entry.startswith(inside)}
        if "-packages" not in folder and not (folder in entries and folder.startswith(installed))
    }


def _module_names(folders: "set[str]") -> "set[str]":
    names = set()
    for folder in folders:
        for file in (
            os.listdir(folder) if os.access(folder, os.R_OK) and os.path.isdir(folder) else ()
        ):
            if file.endswith(".py"):
                names.add(file[:-3])
            elif file.isidentifier() and os.path.exists(os.path.join(folder, file, "__init__.py")):
                names.add(file)
    return names - {"sacred_guard"}
