"""The `sparkclust` command. The jobs in jobs/ call it too."""

from sparkclust.cli.main import main

__all__ = ["main"]
