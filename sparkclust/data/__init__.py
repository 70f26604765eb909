"""Schemas, batches of raw values and the `Dataset` protocol."""
