"""Finds what grows, and who holds it."""
