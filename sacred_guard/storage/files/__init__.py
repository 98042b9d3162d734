"""Keeps the files of a Sacred run folder up to date."""
