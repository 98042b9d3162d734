"""Patches the `tensorboard_logger` package, which PyMARL uses."""

from __future__ import annotations

import ast
import importlib.machinery
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from ...runtime.boundary import Boundary, Ignoring
from ...runtime.patches import Patches
from ...runtime.settings import Settings
from ...storage.events import backlog
from ...storage.events.appender import EventAppender
from ...storage.events.encoding import frame
from .._calls import time_calls
from .stock import stock_function
from .watching import note_opened

with Ignoring(ImportError):  # Windows lacks it, and there nothing is patched.
    import fcntl

_GENERATED = "tensorboard_logger.tf_protobuf."


class MessageLoader:
    """Builds the library's generated modules from the schemas in their source.

    Running those modules would fail, because they use an API that protobuf 4 removed.
    """

    def __init__(self) -> None:
        self._pool: Any = None

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        if not name.startswith(_GENERATED) or not name.endswith("_pb2"):
            return None
        factory = importlib.import_module("google.protobuf.message_factory")
        if not hasattr(factory, "GetMessageClass"):
            return None  # A protobuf this old runs them as they are.
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec:
            spec.loader = self  # type: ignore[assignment]
        return spec

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        from google.protobuf import descriptor_pool, message_factory

        if module.__name__.endswith("event_pb2"):
            importlib.import_module(_GENERATED + "summary_pb2")
        nodes = ast.walk(ast.parse(Path(str(module.__file__)).read_bytes()))
        argument: Any = next(
            n.value for n in nodes if isinstance(n, ast.keyword) and n.arg == "serialized_pb"
        )
        self._pool = self._pool or descriptor_pool.DescriptorPool()
        schema = self._pool.AddSerializedFile(argument.args[0].value.encode("latin1"))
        for name, message in schema.message_types_by_name.items():
            setattr(module, name, _message_class(message_factory, message))


def _message_class(factory: Any, message: Any) -> Any:
    built = factory.GetMessageClass(message)
    for nested in message.nested_types:
        setattr(built, nested.name, _message_class(factory, nested))
    return built


def make_importable(patches: Patches, settings: Settings) -> None:
    if settings.watch_only:
        return
    loader: Any = MessageLoader()
    sys.meta_path.insert(0, loader)
    patches.on_undo(lambda: sys.meta_path.remove(loader))


def patch(module: ModuleType, patches: Patches, settings: Settings) -> None:
    def create(original: Any, logger: Any, *args: Any, **kwargs: Any) -> None:
        original(logger, *args, **kwargs)
        with Boundary("following a writer's folder"):
            if not logger.is_dummy:
                note_opened(logger, logger.logdir, settings)

    if not settings.watch_only:
        _write_directly(module.Logger, patches, settings)
    patches.wrap(module.Logger, "__init__", create)
    for method in ("log_value", "log_histogram", "log_images"):
        title = "tensorboard_logger Logger"
        time_calls(patches, settings, module.Logger, method, title, reads_tensors=True)


def _write_directly(logger_class: type, patches: Patches, settings: Settings) -> None:
    def write_event(original: Any, logger: Any, event: Any) -> None:
        own, file = vars(logger).get("_guarded_files", (None, None))
        if file and own is logger._writer and not own.closed:
            file.write(frame(event.SerializeToString()))
            return
        original(logger, event)
        if file is None:  # That was the first event of the file.
            with Boundary("taking over tensorboard_logger's file"):
                own = logger._writer
                # Should the patch be undone, the library goes on at the file's end.
                fcntl.fcntl(own, fcntl.F_SETFL, os.O_APPEND)
                logger._guarded_files = own, EventAppender(own.name, settings, by_path=False)

    if stock_function(logger_class, "_write_event"):
        patches.wrap(logger_class, "_write_event", write_event)
        patches.on_undo(backlog.drain_all)
