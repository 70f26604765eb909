"""The Python objects that mean null. pandas is optional, so its own are recognized by name."""

from typing import Any

import numpy as np


def is_null(value: Any) -> bool:
    """Return whether `value` is None, NaN, or pandas' NA or NaT."""
    is_nan = isinstance(value, float | np.floating) and value != value
    return value is None or is_nan or type(value).__name__ in ("NAType", "NaTType")
