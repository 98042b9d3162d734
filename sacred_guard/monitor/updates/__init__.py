"""Counts the updates of the training thread, and cuts them into windows and trials."""
