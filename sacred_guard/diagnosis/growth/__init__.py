"""Judges memory and other resources: what grows, how fast, and whether it will run out."""
