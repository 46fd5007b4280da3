"""Rows on the workers of a Dask cluster, and Dask collections with or without one."""
