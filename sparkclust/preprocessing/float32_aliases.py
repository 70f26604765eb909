"""Keeping both float64 forms of a float32 in one bin.

A float32 arrives as the number that it prints (0.1) or widened exactly (0.10000000149011612),
depending on the file format or library.
"""

import math
from collections.abc import Iterable

import numpy as np

# From here on every float32 is an integer, and a widened one cannot be told from an exact integer.
_MAX_FRACTIONAL_FLOAT32 = 2**23


def find_float32_aliases(edges: Iterable[float]) -> dict[float, float]:
    """For each float32 whose forms an edge separates, map one form to the one that sets its bin.

    That is the printed form, unless the edge was computed from the widened one.
    """
    aliases = {}
    for edge in edges:
        if abs(edge) >= _MAX_FRACTIONAL_FLOAT32:
            continue
        widened, printed = float(np.float32(edge)), float(str(np.float32(edge)))
        if (widened >= edge) == (printed >= edge):
            continue
        if edge in (widened, math.nextafter(widened, math.inf)):
            aliases[printed] = widened
        else:
            aliases[widened] = printed
    return aliases
