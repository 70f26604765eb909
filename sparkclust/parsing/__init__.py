"""Parsing strings as numbers and timestamps."""
