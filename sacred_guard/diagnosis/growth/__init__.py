"""Judges memory and other resources: what grows, how fast, and whether it will run out."""

from .conclusions import Container, Fault, Growth, Source
from .former import UNKNOWN_HOLDER, Grower, growers, growth_findings
from .job import judge_growth
from .links import container_behind, without

__all__ = [
    "UNKNOWN_HOLDER",
    "Container",
    "Fault",
    "Grower",
    "Growth",
    "Source",
    "container_behind",
    "growers",
    "growth_findings",
    "judge_growth",
    "without",
]
