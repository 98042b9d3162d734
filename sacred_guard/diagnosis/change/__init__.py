"""Compares two runs that have each been judged: their speed, its lines and their set-up."""
