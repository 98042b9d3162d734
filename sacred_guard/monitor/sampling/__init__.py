"""Measures where a window's time went: stack samples, other threads and other processes."""
