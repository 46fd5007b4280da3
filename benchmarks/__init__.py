"""Races between logitry and its peers. `docs/benchmarks.md` gives the rules and the results."""
