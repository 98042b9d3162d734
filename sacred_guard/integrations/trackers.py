"""Loggers that the guard does not patch. Time in their frames still counts as logging."""

from ..runtime.libraries import Library

_MODULES = ("aim", "clearml", "comet_ml", "logging", "loguru", "mlflow", "neptune", "wandb")

LIBRARIES = tuple(
    Library(module, logger_frames=(module,))
    for module in (*_MODULES, "stable_baselines3.common.logger")
)
