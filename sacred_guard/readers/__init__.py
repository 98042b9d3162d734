"""Reads each kind of input into timelines. It changes nothing that it reads, and runs none of it.

Each of its packages imports only those after it: `discovery`, `formats`, `timing`, `parsing`.
"""
