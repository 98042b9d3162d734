"""The `tensorboard_logger` package, which PyMARL uses."""

from __future__ import annotations

import ast
import importlib.machinery
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from ...runtime.boundary import Boundary
from ...runtime.patches import Patches
from ...runtime.settings import Settings

_GENERATED = "tensorboard_logger.tf_protobuf."


class MessageLoader:
    """Its generated modules use an API that protobuf 4 removed. Their schemas are still good."""

    def __init__(self) -> None:
        self._pool: Any = None

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        if not name.startswith(_GENERATED) or not name.endswith("_pb2"):
            return None
        if not hasattr(
            importlib.import_module("google.protobuf.message_factory"), "GetMessageClass"
        ):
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
        with open(str(module.__file__), "rb") as source:
            nodes = ast.walk(ast.parse(source.read()))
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
    from ...storage.events import EventHub, EventWriter
    from .._calls import time_calls
    from .writers import note_writer

    def write_event(original: Any, logger: Any, event: Any) -> None:
        if "_guarded_events" not in vars(logger):
            original(logger, event)  # The file's first event.
            with Boundary("taking over tensorboard_logger's file"):
                logger._guarded_events = EventWriter(
                    logger._writer.name, logger.flush_secs, settings
                )
                # Should the patch be undone, the library goes on at the file's end.
                logger._writer.close()
                logger._writer = open(logger._writer.name, "ab")  # noqa: SIM115
        else:
            logger._guarded_events.add_event(event)

    def finish(original: Any, logger: Any) -> None:
        if "_guarded_events" in vars(logger) and not sys.is_finalizing():
            logger._guarded_events.flush()
        original(logger)

    def create(original: Any, logger: Any, *args: Any, **kwargs: Any) -> None:
        original(logger, *args, **kwargs)
        with Boundary("placing the journal"):
            if not logger.is_dummy:
                note_writer(logger, logger.logdir, settings)

    if not settings.watch_only:
        patches.wrap(module.Logger, "_write_event", write_event)
        # It has no flush() or close(), so dropping a logger is how its file is finished.
        patches.wrap(module.Logger, "__del__", finish)
        patches.on_undo(EventHub.flush_all)
    patches.wrap(module.Logger, "__init__", create)
    for method in ("log_value", "log_histogram", "log_images"):
        time_calls(patches, settings, module.Logger, method, "tensorboard_logger")
