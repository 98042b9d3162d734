"""Runs of any size in MongoDB: whole in a side collection, and as dashboards expect them.

This package is imported at install, so it imports pymongo and bson only inside functions. By the
time that one of them runs, the program's observer has loaded both.
"""
