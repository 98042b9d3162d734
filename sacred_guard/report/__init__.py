"""Renderers. They show a finished report and decide nothing."""
