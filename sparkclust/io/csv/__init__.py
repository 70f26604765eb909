"""CSV dialect detection, decoding and formula escaping."""
