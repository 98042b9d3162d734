"""Sacred. It has one global patch; everything else is done to a single run, as it starts."""

from ...runtime.libraries import Library, deferred

SACRED = Library(
    "sacred.run",
    deferred(f"{__name__}.hook", "patch"),
    versions=">=0.8.2,<0.8.8",
    logger_frames=("sacred", "pymongo"),
)
LIBRARIES = (SACRED,)
