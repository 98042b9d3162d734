"""Reads the user's source for the lines that concern a holder. It begins at `lines.lines_of`."""
