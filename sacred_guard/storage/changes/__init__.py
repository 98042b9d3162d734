"""Finds and encodes what is new in a run, for files and MongoDB alike."""
