"""Finds the runs that a path stands for, and chooses the log by which each is judged."""
