"""Which code counts as logging."""

from __future__ import annotations

import re

_LOGGER_MODULES = re.compile(
    r"(sacred|sacred_guard|tensorboard|tensorboardX|tensorboard_logger|torch\.utils\.tensorboard"
    r"|logging|loguru|wandb|mlflow|neptune|comet_ml|clearml|aim|pymongo"
    r"|stable_baselines3\.common\.logger|tensorflow\.python\.ops\.summary_ops_v2"
    r"|(lightning\.(pytorch|fabric)|pytorch_lightning|lightning_fabric)\.loggers)(\.|$)"
)


def is_logger(module: object) -> bool:
    return isinstance(module, str) and _LOGGER_MODULES.match(module) is not None


def is_guard(module: object) -> bool:
    return isinstance(module, str) and module.partition(".")[0] == "sacred_guard"
