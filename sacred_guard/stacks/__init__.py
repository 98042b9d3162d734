"""Turns frames into sites and kinds of work, for the monitor and for `attach` alike."""
