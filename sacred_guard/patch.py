"""Import this at start-up, before or after the loggers, to guard them."""

from . import install

install()
