"""Runs of any size in MongoDB: whole in a side collection, and as dashboards expect them."""
