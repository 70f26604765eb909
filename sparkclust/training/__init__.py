"""The fit pipeline: sampling, search, passes, the greedy method, refit and update."""
