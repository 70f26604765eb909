"""Model state, summary, prediction and evaluation."""
