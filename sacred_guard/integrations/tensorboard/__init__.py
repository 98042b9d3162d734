"""The libraries that write TensorBoard event files."""

from ...runtime.libraries import Library, deferred
from . import tensorboard_logger

TORCH = Library(
    "torch.utils.tensorboard.writer",
    deferred(f"{__name__}.torch_writer", "patch"),
    versions=">=1.13,<2.15",
    logger_frames=("torch.utils.tensorboard",),
)
#: It writes torch's files, and is patched together with torch's writer.
TENSORBOARD = Library("tensorboard", versions=">=2,<2.23", logger_frames=("tensorboard",))
TENSORBOARDX = Library(
    "tensorboardX",
    deferred(f"{__name__}.tensorboardx", "patch"),
    versions=">=2.5,<2.7",
    logger_frames=("tensorboardX",),
)
LIBRARIES = (
    TORCH,
    TENSORBOARD,
    TENSORBOARDX,
    Library(
        "tensorboard_logger.tensorboard_logger",
        tensorboard_logger.patch,
        logger_frames=("tensorboard_logger",),
        prepare=tensorboard_logger.make_importable,
    ),
    Library(
        "tensorflow",
        deferred(f"{__name__}.tensorflow", "patch"),
        logger_frames=("tensorflow.python.ops.summary_ops_v2",),
    ),
)
