"""Implementations of the `Dataset` protocol."""
