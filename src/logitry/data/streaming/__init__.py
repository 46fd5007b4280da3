"""Rows that do not fit in memory: the budget, the spill on disk, and passes over it."""
