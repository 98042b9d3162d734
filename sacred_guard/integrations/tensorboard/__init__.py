"""The libraries that write TensorBoard event files."""

from ...runtime.libraries import Library
from . import tensorboard_logger, tensorboardx, tensorflow, torch_writer

LIBRARIES = (
    Library(
        "torch.utils.tensorboard.writer",
        torch_writer.patch,
        logger_frames=("torch.utils.tensorboard", "tensorboard"),
    ),
    Library("tensorboardX", tensorboardx.patch, logger_frames=("tensorboardX",)),
    Library(
        "tensorboard_logger.tensorboard_logger",
        tensorboard_logger.patch,
        logger_frames=("tensorboard_logger",),
        prepare=tensorboard_logger.make_importable,
    ),
    Library(
        "tensorflow",
        tensorflow.patch,
        logger_frames=("tensorflow.python.ops.summary_ops_v2",),
    ),
)
