"""Finds steady costs that can be avoided, and predicts what avoiding each would gain."""
