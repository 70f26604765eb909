"""Count tables, objectives and kernels. Depends on numpy and numba only."""
