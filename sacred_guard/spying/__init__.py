"""Reads the stacks of another process from outside, for `attach` and for the reporter alike."""
