"""The journal, in which a process stores what it measures: its format, writer and decoder."""

from .decoder import decode, decode_all, decode_job
from .encoder import Encoder, encode, line_of
from .format import END, FOLLOWED, PATTERN, VERSION, Record

__all__ = [
    "END",
    "FOLLOWED",
    "PATTERN",
    "VERSION",
    "Encoder",
    "Record",
    "decode",
    "decode_all",
    "decode_job",
    "encode",
    "line_of",
]
