"""Naive reference implementations of the objectives and the greedy algorithm.

They are test oracles, so they share no code with sparkclust.
"""

import math
from collections import Counter
from itertools import combinations, product


def compute_column_entropy(values):
    """Return the Shannon entropy of `values`, in bits."""
    proportions = (count / len(values) for count in Counter(values).values())
    return -sum(proportion * math.log2(proportion) for proportion in proportions)


def compute_cluster_entropy(rows):
    """Return the sum of the column entropies of `rows`, in bits."""
    return sum(compute_column_entropy(column) for column in zip(*rows, strict=True))


def sum_squared_proportions(rows):
    """Return the sum of P(value)**2 over all values of all columns."""
    columns = zip(*rows, strict=True)
    return sum((count / len(rows)) ** 2 for column in columns for count in Counter(column).values())


def group_by_label(rows, labels):
    """Return one list of rows per cluster."""
    clusters = {}
    for row, label in zip(rows, labels, strict=True):
        clusters.setdefault(label, []).append(tuple(row))
    return list(clusters.values())


def compute_entropy(rows, labels):
    """Return the mean of the cluster entropies, weighted by cluster size."""
    return sum(
        len(cluster) / len(rows) * compute_cluster_entropy(cluster)
        for cluster in group_by_label(rows, labels)
    )


def compute_unweighted_entropy(rows, labels):
    """Return the sum of the cluster entropies."""
    return sum(map(compute_cluster_entropy, group_by_label(rows, labels)))


def compute_category_utility(rows, labels):
    """Return the size-weighted gain in the sum of squared proportions, divided by k."""
    clusters, baseline = group_by_label(rows, labels), sum_squared_proportions(rows)
    gains = (
        len(cluster) / len(rows) * (sum_squared_proportions(cluster) - baseline)
        for cluster in clusters
    )
    return sum(gains) / len(clusters)


# Functions of (rows, labels), keyed by the value of the `objective` setting.
OBJECTIVES = {
    "entropy": compute_entropy,
    "unweighted_entropy": compute_unweighted_entropy,
    "category_utility": compute_category_utility,
}
# The same functions, signed so that lower is better.
LOSSES = OBJECTIVES | {
    "category_utility": lambda rows, labels: -compute_category_utility(rows, labels)
}


def canonicalize_labels(labels):
    """Renumber `labels` by first occurrence, so that equal partitions compare equal."""
    new_labels = {}
    return [new_labels.setdefault(label, len(new_labels)) for label in labels]


def find_optima(rows, k, objective):
    """Return the minimum loss and all partitions into `k` clusters with it, by brute force."""
    labelings = (
        list(labels) for labels in product(range(k), repeat=len(rows)) if len(set(labels)) == k
    )
    candidates = [
        (LOSSES[objective](rows, labels), labels)
        for labels in labelings
        if labels == canonicalize_labels(labels)
    ]
    min_loss = min(loss for loss, _ in candidates)
    return min_loss, [labels for loss, labels in candidates if loss < min_loss + 1e-9]


def sum_hamming_distances(rows):
    """Return the sum of the Hamming distances between all pairs of `rows`."""
    return sum(x != y for a, b in combinations(rows, 2) for x, y in zip(a, b, strict=True))


def assign_greedily(rows, seed_indices, objective, forced_labels=None):
    """Label `rows` in order, starting from one cluster per index in `seed_indices`.

    For each candidate cluster, the loss is recomputed over all rows assigned so far. Ties go to
    the lowest label. A non-negative entry of `forced_labels` overrides the choice for its row.
    """
    labels = {row_index: cluster for cluster, row_index in enumerate(seed_indices)}
    for row_index in range(len(rows)):
        if row_index in labels:
            continue
        losses = []
        for cluster in range(len(seed_indices)):
            candidate = labels | {row_index: cluster}
            assigned_rows = [rows[index] for index in candidate]
            losses.append(LOSSES[objective](assigned_rows, list(candidate.values())))
        best = next(cluster for cluster, loss in enumerate(losses) if loss < min(losses) + 1e-11)
        is_forced = forced_labels is not None and forced_labels[row_index] >= 0
        labels[row_index] = forced_labels[row_index] if is_forced else best
    return [labels[row_index] for row_index in range(len(rows))]


def refine_labels(rows, labels, objective, moves=(), swaps=()):
    """Apply each move, then each swap, that lowers the loss and leaves no cluster empty.

    A move is `(row index, label shift modulo k)`, and a swap is a pair of row indices.
    """
    k, compute_loss, labels = len(set(labels)), LOSSES[objective], list(labels)

    def apply_if_improved(changes):
        candidate = [changes.get(index, label) for index, label in enumerate(labels)]
        is_improved = (
            len(set(candidate)) == k
            and compute_loss(rows, candidate) < compute_loss(rows, labels) - 1e-11
        )
        return candidate if is_improved else labels

    for row_index, shift in moves:
        labels = apply_if_improved({row_index: (labels[row_index] + shift) % k})
    for first, second in swaps:
        labels = apply_if_improved({first: labels[second], second: labels[first]})
    return labels
