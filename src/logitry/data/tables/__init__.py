"""Rows in memory, as plain NumPy columns, whichever library they came from."""
