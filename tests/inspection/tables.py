"""Synthetic pandas DataFrames with planted clusters."""

import numpy as np
import pandas as pd


def make_planted_frame(n_rows, seed=0, k=3, n_columns=6):
    """Return categorical columns c0, c1, ..., a noise column `payment` and a numeric `age`.

    A categorical value is its cluster's mode with probability 0.8, and otherwise uniform noise.
    `seed` determines the rows but not the modes, so all seeds sample the same distribution.
    """
    rng = np.random.default_rng(seed)
    true_labels = rng.integers(k, size=n_rows)
    categories = np.array(list("abcde"))
    columns = {}
    for column_index in range(n_columns):
        modes = np.random.default_rng(column_index).permutation(np.arange(max(k, 5)) % 5)
        noise = rng.integers(5, size=n_rows)
        codes = np.where(rng.random(n_rows) < 0.8, modes[true_labels], noise)
        columns[f"c{column_index}"] = categories[codes]
    columns["payment"] = rng.choice(["card", "cash", "bank"], n_rows)
    columns["age"] = rng.normal(40 + 5 * true_labels, 10).round(1)
    return pd.DataFrame(columns)


THEMES = [
    ["flour", "sugar", "baking powder"],
    ["beer", "wine", "crisps"],
    ["soap", "bleach", "sponges"],
]


def make_baskets(n_rows, seed=0, tail_size=3, tail_exponent=1.3):
    """Return a list of baskets, and the index of each one's theme in THEMES.

    A basket holds each item of its theme with probability 0.8, "milk" with probability 0.7, and
    up to `tail_size` items from a Zipf distribution.
    """
    rng = np.random.default_rng(seed)
    themes = rng.integers(len(THEMES), size=n_rows)
    tails = rng.zipf(tail_exponent, (n_rows, tail_size)) % 50_000
    baskets = [
        sorted(
            {item for item in THEMES[theme] if rng.random() < 0.8}
            | ({"milk"} if rng.random() < 0.7 else set())
            | {f"sku{number}" for number in tail}
        )
        for theme, tail in zip(themes, tails, strict=True)
    ]
    return baskets, themes
