"""Judges memory and other resources: what grows, how fast, and whether it will run out."""

from ...model.growth import Container, Fault, Growth
from .job import judge_growth
from .links import container_behind, without

__all__ = ["Container", "Fault", "Growth", "container_behind", "judge_growth", "without"]
