"""Keeps the guard's imports and the modules in the user's folder apart.

A project may have its own `statistics.py` or `queue.py`. The guard must not import that file in
place of the library, and the program must not be handed the library in place of that file.
This module is loaded before any other, so it imports nothing that a folder could shadow.
"""

import _thread
import builtins
import os
import sys
from _frozen_importlib_external import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

#: Libraries that the guard has loaded under a name that the user's folder defines as well.
_set_aside: "dict[str, ModuleType]" = {}


class OwnImports:
    """Makes the calling thread's imports pass over the user's folders, within a block.

    A name that both the project and a library define means the library from the moment at which
    the block imports it, and means what it meant before once the block has ended. Other names
    are never touched. Use it only where the user's own call loads the guard, never during a run.
    """

    def __enter__(self) -> None:
        self._thread, self._path = _thread.get_ident(), library_path()
        names = _module_names(_users_folders())
        self._clashes = {name for name in names if self._would_hide_library(name)}
        #: The program's own modules, for each name that the block has borrowed.
        self._borrowed: dict[str, dict[str, ModuleType]] = {}
        self._stock_import = builtins.__import__
        if self._clashes:
            sys.meta_path.insert(0, self)
            vars(builtins)["__import__"] = self._import

    def __exit__(self, *_: object) -> None:
        if not self._clashes:
            return
        self._clashes = set()
        sys.meta_path.remove(self)
        if vars(builtins)["__import__"] == self._import:
            builtins.__import__ = self._stock_import
        for name, programs in self._borrowed.items():
            _set_aside.update(_exchange(name, programs))
        if linux := _set_aside.get("psutil._pslinux"):
            # psutil looks itself up by name to find /proc, and would meet the user's module.
            vars(linux)["get_procfs_path"] = lambda: "/proc"

    def find_spec(self, name: str, *_: object, **__: object) -> "ModuleSpec | None":
        return self._library(name) if self._borrow(name) else None

    def _import(self, name: str, *args: "Any", **kwargs: "Any") -> "ModuleType":
        """Stands in for `__import__`, because no finder is asked about a module that is loaded."""
        is_relative = args[3] if len(args) > 3 else kwargs.get("level")
        if not is_relative:
            self._borrow(name.partition(".")[0])
        return self._stock_import(name, *args, **kwargs)

    def _borrow(self, name: str) -> bool:
        """Give a name that clashes to the library, and return whether it is such a name."""
        if name not in self._clashes or _thread.get_ident() != self._thread:
            return False
        if name not in self._borrowed:
            self._borrowed[name] = _exchange(name, _set_aside)
        return True

    def _library(self, name: str) -> "ModuleSpec | None":
        spec = PathFinder.find_spec(name, self._path)
        return spec if spec and spec.loader else None

    def _would_hide_library(self, name: str) -> bool:
        library = self._library(name)
        if library is None:
            return False
        loaded = getattr(sys.modules.get(name), "__spec__", None)
        return not (loaded and loaded.origin in (library.origin, "frozen", "built-in"))


def library_path() -> "list[str]":
    """`sys.path` without the user's folders."""
    folders = _users_folders()
    entries = [os.path.abspath(entry) for entry in sys.path if isinstance(entry, str) and entry]
    return [entry for entry in entries if entry not in folders]


def _exchange(package: str, modules: "dict[str, ModuleType]") -> "dict[str, ModuleType]":
    """Put a package's modules from `modules` into `sys.modules`, and return those it had."""

    def of_package(names: "dict[str, ModuleType]") -> "list[str]":
        return [name for name in list(names) if name.partition(".")[0] == package]

    taken = {name: sys.modules.pop(name) for name in of_package(sys.modules)}
    sys.modules.update({name: modules[name] for name in of_package(modules)})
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
    readable = [each for each in folders if os.access(each, os.R_OK) and os.path.isdir(each)]
    for folder in readable:
        for file in os.listdir(folder):
            if file.endswith(".py"):
                names.add(file[:-3])
            elif file.isidentifier() and os.path.exists(os.path.join(folder, file, "__init__.py")):
                names.add(file)
    return names - {"sacred_guard"}
