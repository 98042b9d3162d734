"""Puts the conclusions of the diagnosis into words. `runs.run_result` is the way in."""
