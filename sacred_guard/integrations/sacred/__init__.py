"""Sacred: one mechanism, attached to a `Run`, behind all three ways in."""
