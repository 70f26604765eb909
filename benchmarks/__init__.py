"""Benchmarks. Run all from the repository root with `make bench`, or one with `python -m`."""
