"""The binding of the C++ core: the only place that knows about pointers.

The core trusts its arguments, so every function here checks shapes, types and indices first.
"""
