"""Seeded tables with planted clusters and one nuisance each, and a known-label classifier."""

from collections.abc import Callable

import numpy as np
import pandas as pd

# The true labels and a generator give the table. Cluster sizes are in `KINDS`.
_Generator = Callable[[np.ndarray, np.random.Generator], pd.DataFrame]
_EQUAL_SIZES = (0.25, 0.25, 0.25, 0.25)
_UNEQUAL_SIZES = (0.55, 0.28, 0.12, 0.05)


def _to_categories(codes: np.ndarray) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, [f"v{code}" for code in range(codes.max() + 1)])


def _generate_clean(
    labels: np.ndarray, rng: np.random.Generator, n_columns: int = 14, signal: float = 0.5
) -> pd.DataFrame:
    """Each value is its cluster's with probability `signal`, and otherwise uniform."""
    columns = {}
    for index in range(n_columns):
        cardinality = rng.integers(3, 7)
        centers = rng.integers(cardinality, size=labels.max() + 1)
        noise = rng.integers(cardinality, size=len(labels))
        codes = np.where(rng.random(len(labels)) < signal, centers[labels], noise)
        columns[f"c{index}"] = _to_categories(codes)
    return pd.DataFrame(columns)


def _generate_crisp(labels: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """Four columns give the cluster in 97% of the rows, beside six of noise."""
    columns = {}
    for index in range(4):
        codes = np.where(rng.random(len(labels)) < 0.97, labels, rng.integers(4, size=len(labels)))
        columns[f"c{index}"] = _to_categories(rng.permutation(4)[codes])
    noise = {f"n{i}": _to_categories(rng.integers(4, size=len(labels))) for i in range(6)}
    return pd.DataFrame(columns | noise)


def _generate_nested(labels: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """Five nested geographic codes, unrelated to the clusters."""
    cities = rng.integers(60, size=len(labels))
    sizes = {"city": 1, "county": 3, "state": 6, "region": 12, "zone": 36}
    areas = {name: _to_categories(cities // size) for name, size in sizes.items()}
    return _generate_clean(labels, rng).assign(**areas)


def _generate_copies(labels: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """One amount in five units, unrelated to the clusters."""
    amounts = rng.lognormal(4, 0.6, len(labels))
    units = {f"amount{i}": (amounts * rate).round(2) for i, rate in enumerate([1, 0.9, 7, 150, 12])}
    return _generate_clean(labels, rng).assign(**units)


def _generate_skip(labels: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """A gate question, unrelated to the clusters, skips ten others."""
    table, is_skipped = _generate_clean(labels, rng, 24), rng.random(len(labels)) < 0.35
    table.iloc[is_skipped, :10] = None
    return table.assign(gate=np.where(is_skipped, "no", "yes"))


def _generate_dropout(labels: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """30% of the rows stop answering part way."""
    table, n_rows = _generate_clean(labels, rng, 24), len(labels)
    answer_counts = np.where(rng.random(n_rows) < 0.3, rng.integers(8, 20, n_rows), 24)
    return table.mask(np.arange(24) >= answer_counts[:, None])


def _generate_noise(labels: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """Thirty random categorical columns and thirty random numbers."""
    n_rows = len(labels)
    noise = {
        f"n{i}": _to_categories(rng.integers(rng.integers(2, 30), size=n_rows)) for i in range(30)
    }
    numbers = {f"x{i}": rng.normal(size=n_rows) if i % 2 else rng.random(n_rows) for i in range(30)}
    return pd.concat([_generate_clean(labels, rng), pd.DataFrame(noise | numbers)], axis=1)


def _generate_longtail(labels: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """Four random columns of hundreds of levels."""
    frequencies = 1 / np.arange(1, 401)
    draws = rng.choice(400, (4, len(labels)), p=frequencies / frequencies.sum())
    tails = {f"n{index}": _to_categories(codes) for index, codes in enumerate(draws)}
    return _generate_clean(labels, rng).assign(**tails)


def _generate_gaussian(labels: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """Five numbers, whose means and deviations differ by cluster."""
    shape = (labels.max() + 1, 5)
    means, deviations = rng.normal(0, 1.6, shape), rng.uniform(0.7, 1.3, shape)
    return pd.DataFrame(rng.normal(means[labels], deviations[labels])).add_prefix("x")


def _generate_blobs(labels: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """Separate groups near the points of a grid, in two numbers."""
    side = int(np.ceil(np.sqrt(labels.max() + 1)))
    centers = np.column_stack(np.divmod(np.arange(side**2), side)) + rng.normal(
        0, 0.08, (side**2, 2)
    )
    return pd.DataFrame(rng.normal(centers[labels], 0.16)).add_prefix("x")


def _generate_skewed(labels: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """Five log-normal amounts."""
    return np.exp(3 + 0.6 * _generate_gaussian(labels, rng)).round(2)


def _generate_likert(labels: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """Sixteen seven-point scales."""
    means = rng.normal(4, 0.9, (labels.max() + 1, 16))
    return pd.DataFrame(rng.normal(means[labels], 1.4).round().clip(1, 7)).add_prefix("q")


KINDS: dict[str, tuple[_Generator, tuple[float, ...]]] = {
    "clean": (_generate_clean, _EQUAL_SIZES),
    "crisp": (_generate_crisp, _UNEQUAL_SIZES),
    "nested": (_generate_nested, _EQUAL_SIZES),
    "copies": (_generate_copies, _EQUAL_SIZES),
    "skip": (_generate_skip, _EQUAL_SIZES),
    "dropout": (_generate_dropout, _EQUAL_SIZES),
    "noise": (_generate_noise, _EQUAL_SIZES),
    "longtail": (_generate_longtail, _EQUAL_SIZES),
    "unequal": (_generate_clean, (0.8, 0.12, 0.05, 0.03)),
    "gaussian": (_generate_gaussian, _UNEQUAL_SIZES),
    "blobs2d": (_generate_blobs, (1 / 9,) * 9),
    "skewed": (_generate_skewed, _UNEQUAL_SIZES),
    "likert": (_generate_likert, _EQUAL_SIZES),
}


def generate_table(kind: str, n_rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a table of one of `KINDS`, and its true labels."""
    generate, sizes = KINDS[kind]
    rng = np.random.default_rng([seed, list(KINDS).index(kind)])
    labels = rng.choice(len(sizes), n_rows, p=sizes)
    return generate(labels, rng), labels


def generate_rare_cluster(
    n_rows: int, fraction: float, seed: int
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return four large clusters, and a distinct cluster 4 with `fraction` of the rows."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(5, n_rows, p=[*[(1 - fraction) / 4] * 4, fraction])
    signal = np.where(labels == 4, 0.9, 0.5)
    table = _generate_clean(labels, rng, 20, signal)
    return table, labels


def classify_with_labels(table: pd.DataFrame, labels: np.ndarray) -> np.ndarray:
    """Return the predictions of naive Bayes, trained on the true `labels` of the same rows.

    Continuous columns are Gaussian, after a logarithm if they are positive and skewed. Missing
    values are ignored.
    """
    k = labels.max() + 1
    scores = np.tile(np.log(np.bincount(labels)), (len(labels), 1))
    for _, column in table.items():
        if pd.api.types.is_numeric_dtype(column) and column.nunique() > 12:
            column = np.log(column) if column.min() > 0 and column.skew() > 1 else column
            means, variances = column.groupby(labels).agg(["mean", "var"]).to_numpy().T
            scores -= (
                (column.to_numpy()[:, None] - means) ** 2 / variances + np.log(variances)
            ) / 2
        else:
            codes = pd.factorize(column)[0]
            counts = np.bincount((codes + 1) * k + labels, minlength=(codes.max() + 2) * k)
            counts = counts.reshape(-1, k)[1:] + 1
            scores += np.log(counts / counts.sum(axis=0))[codes] * (codes >= 0)[:, None]
    return scores.argmax(axis=1)
