"""Each kind of input, read into timelines. Nothing here writes, and nothing read is run."""
