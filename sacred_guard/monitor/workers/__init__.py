"""Measures worker processes from inside, and brings their records to the process that trains."""
