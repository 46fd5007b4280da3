"""Summaries and evaluations, set for people to read."""
