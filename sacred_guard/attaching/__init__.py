"""`attach`: watches a running job from outside, and joins that to the history in its logs."""
