"""Turns the steps and times that a log holds into updates, and those into a timeline."""
