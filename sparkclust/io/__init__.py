"""File formats, CSV dialects and output directories."""
