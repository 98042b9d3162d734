"""Bounded, lossless homes for what a run logs."""
