"""Column roles, encoders, sample weights and feature weights."""
