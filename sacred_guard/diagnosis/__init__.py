"""Pure functions from what was recorded to typed conclusions. `job.diagnose` is the way in."""
