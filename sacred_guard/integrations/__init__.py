"""One module or package for each library. Each one lists what it knows in `LIBRARIES`.

They are all imported at install, so none of them may import its library. A module whose name
begins with an underscore is a tool that they share.
"""

from ..runtime import libraries
from . import (
    deaths,
    library_use,
    lightning,
    notebook,
    optimizers,
    progress_bars,
    sacred,
    tensorboard,
    threads,
    torch_compile,
)

#: Loggers that the guard does not patch. Time in their frames still counts as logging.
_UNPATCHED = (
    *("aim", "clearml", "comet_ml", "logging", "loguru", "mlflow", "neptune", "wandb"),
    "stable_baselines3.common.logger",
)

for _each in (
    deaths,
    library_use,
    lightning,
    notebook,
    optimizers,
    progress_bars,
    sacred,
    tensorboard,
    threads,
    torch_compile,
):
    libraries.declare(*_each.LIBRARIES)
libraries.declare(*(libraries.Library(name, logger_frames=(name,)) for name in _UNPATCHED))
