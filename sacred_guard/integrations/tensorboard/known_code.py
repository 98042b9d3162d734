"""The code of the writer libraries that the fixes fit. docs/writers.md says how to add to it."""

from .stock import SkippedCode

_WRITERS = (
    "SummaryWriter.add_scalar SummaryWriter._get_file_writer "
    "FileWriter.add_summary FileWriter.add_event"
)
TORCH = (
    SkippedCode("torch.utils.tensorboard.writer", _WRITERS, "238cd8a1 0b76712f"),
    SkippedCode("torch.utils.tensorboard.summary", "scalar", "f5c6e8e7 9e4a977d"),
    SkippedCode(
        "torch.utils.tensorboard._convert_np", "make_np", "7b0cc816 636b09c6 4512126a aacd546f"
    ),
    SkippedCode(
        "tensorboard.summary.writer.event_file_writer",
        "EventFileWriter.add_event _AsyncWriter _AsyncWriterThread",
        "29003e16 c52b3aa9 4c5fb67f",
    ),
    SkippedCode("tensorboard.summary.writer.record_writer", "RecordWriter", "2a5b2af8 44d14102"),
)
TENSORBOARDX = (
    SkippedCode(
        "tensorboardX.writer",
        f"{_WRITERS} FileWriter.__init__ SummaryWriter._get_comet_logger "
        "SummaryWriter.export_scalars_to_json SummaryWriter.__append_to_scalar_dict",
        "e586f7a0 23e1fb58 e06ec307",
    ),
    SkippedCode("tensorboardX.summary", "scalar _clean_tag", "acf0f437 3961ef3a 98c6e2ff b75e6841"),
    SkippedCode("tensorboardX.x2num", "make_np check_nan", "b221bbad b655a54b e5da4aa4 349ee65c"),
    SkippedCode(
        "tensorboardX.event_file_writer",
        "EventsWriter EventFileWriter _EventLoggerThread",
        "2079b7d1 35fa5ea8 eecad869",
    ),
    SkippedCode(
        "tensorboardX.record_writer", "RecordWriter open_file", "d397987d 59e91040 99ed005b"
    ),
)
