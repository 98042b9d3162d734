"""Sacred. It has one global patch; everything else is done to a single run, as it starts."""

from .guarded_run import SACRED
from .importable import make_importable

LIBRARIES = (SACRED,)
make_importable()
