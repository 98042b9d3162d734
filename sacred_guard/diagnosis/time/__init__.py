"""Judges time: whether steps became slower, or carry a needless cost, and what causes it."""
