"""The version, in a module of its own so that no package has to import the root."""

__version__ = "0.1.0"
