"""The records that a journal stores, and the timeline that holds those of one process."""
