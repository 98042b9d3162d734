"""Judges memory and other resources: what grows, how fast, and whether it will run out."""

from .conclusions import Container, Fault, Growth, Source
from .job import judge_growth
from .links import container_behind, without

__all__ = [
    "Container",
    "Fault",
    "Growth",
    "Source",
    "container_behind",
    "judge_growth",
    "without",
]
