"""The likelihood objective's kernels, against plain numpy."""

import numpy as np
import pytest
from scipy import special, stats

from sparkclust.core.count_table import CategoryIndex, CountTable
from sparkclust.core.encoded_rows import EncodedRows
from sparkclust.core.feature_model import FeatureModel
from sparkclust.core.objectives import LIKELIHOOD
from sparkclust.core.scoring import Scorer
from tests.tables import encode_rows


def build_table(counts, positions=None, absent=(), weights=(1.0, 1.0)):
    """Return the count table of one feature, whose values have the width 0.5."""
    counts = np.array(counts, float)
    positions = np.full(len(counts), np.nan) if positions is None else np.array(positions)
    is_absent, widths = np.isin(np.arange(len(counts)), absent), np.full(len(counts), 0.5)
    model = FeatureModel(*np.array(weights)[:, None], is_absent, positions, widths)
    index = CategoryIndex.from_cardinalities([len(counts)], [1], model)
    return CountTable.from_value_counts(counts, index)


def smooth_frequencies(counts):
    overall = counts.sum(axis=1, keepdims=True) / counts.sum()
    return (counts + 5 * overall) / (counts.sum(axis=0) + 5), overall


@pytest.mark.parametrize("seed", range(10))
def test_categorical_costs_match_the_documented_formula(seed):
    counts = np.random.default_rng(seed).integers(1, 12, size=(5, 3)).astype(float)
    test = stats.chi2_contingency(counts[1:])
    frequencies, overall = smooth_frequencies(counts[1:])
    values = frequencies + min(1, test[2] / test[0]) * (overall - frequencies)
    absent, present = smooth_frequencies(np.array([counts[0], counts[1:].sum(axis=0)]))[0]
    expected = -np.vstack([0.3 * np.log2(absent), 0.3 * np.log2(present) + 2 * np.log2(values)])
    table = build_table(counts, absent=[0], weights=(2.0, 0.3))
    assert LIKELIHOOD.compute_assignment_costs(table) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(10))
def test_gaussian_costs_match_the_documented_formula(seed):
    counts = np.random.default_rng(seed).integers(0, 15, size=(6, 3)).astype(float) ** 2 + 1
    positions = np.linspace(-1, 1, 5)
    samples = [np.repeat(positions, column) for column in counts[1:].T.astype(int)]
    sizes, variances = np.array([[len(each), each.var()] for each in samples]).T
    variances, overall = variances + 0.05, np.concatenate(samples).var() + 0.05
    pooled = sizes @ variances / sizes.sum()
    own_fraction = 0.8 * max(0, 1 - 2 / (sizes @ (variances / pooled - 1) ** 2 / 2))
    smoothed = np.exp(np.average(np.log([pooled, overall]), weights=[sizes.sum(), 15]))
    variances = smoothed + own_fraction * (variances - pooled)
    densities = stats.norm.pdf(
        positions[:, None], [each.mean() for each in samples], variances**0.5
    )
    spike, on_scale = smooth_frequencies(np.array([counts[0], sizes]))[0]
    expected = -np.log2(np.vstack([spike, on_scale * densities * 0.5]))
    table = build_table(counts, [np.nan, *positions])
    assert LIKELIHOOD.compute_assignment_costs(table) == pytest.approx(expected)


@pytest.mark.parametrize("positions", [None, [-1.0, 0.0, 1.0]])
def test_a_value_without_counts_costs_nothing_and_an_empty_cluster_is_finite(positions):
    costs = LIKELIHOOD.compute_assignment_costs(
        build_table([[9, 1, 0], [0, 0, 0], [2, 8, 0]], positions)
    )
    assert np.isfinite(costs).all()
    assert (costs[1] == 0).all()
    assert costs[0, 0] < costs[0, 1]


@pytest.mark.parametrize("k", [1, 3, 8, 9, 17, 70])
def test_e_step_matches_numpy_and_is_exact_in_any_order(k):
    rng = np.random.default_rng(k)
    labels = rng.integers(k, size=3000, dtype=np.int32)
    centers = rng.integers(6, size=(k, 9))[labels]
    rows, index = encode_rows(
        np.where(rng.random((3000, 9)) < 0.4, centers, rng.integers(6, size=(3000, 9))).tolist()
    )
    rows = EncodedRows(rows.codes, rng.integers(1, 4, 3000).astype(float))
    table = rows.count(labels, k, index)
    values = rows.codes + index.offsets[:-1]
    bits = LIKELIHOOD.compute_assignment_costs(table)[values].sum(axis=1)
    log_joint = -(bits + LIKELIHOOD.compute_cluster_offsets(table)) * np.log(2)
    posteriors = special.softmax(log_joint, axis=1) * rows.weights[:, None]
    expected_counts = np.zeros_like(table.counts)
    np.add.at(expected_counts, values, posteriors[:, None, :])
    scorer = Scorer(LIKELIHOOD, table)

    actual_labels, expectation = scorer.run_e_step(rows, index)

    assert np.array_equal(actual_labels, scorer.predict(rows))
    assert expectation.table.counts == pytest.approx(expected_counts, abs=0.2)
    assert expectation.table.total == table.total
    expected_cost = -rows.weights @ special.logsumexp(log_joint, axis=1) / np.log(2)
    assert expectation.cost == pytest.approx(expected_cost, rel=2e-4)
    first, second = (
        scorer.run_e_step(rows.take(part), index)[1]
        for part in np.split(rng.permutation(3000), [701])
    )
    assert np.array_equal((second + first).table.counts, expectation.table.counts)
    assert (second + first).cost == expectation.cost


def test_agglomeration_merges_neighbours_on_a_scale():
    table = build_table(50 * np.eye(4)[:, [0, 2, 1, 3]], [-1.2, -0.9, 0.9, 1.2])
    assert LIKELIHOOD.agglomerate(table, 2).tolist() == [0, 1, 0, 1]


def test_agglomeration_merges_halves_of_a_cluster_before_it_absorbs_a_small_one():
    rows = [(0, 0, 0, side) for side in (0, 1)] * 200 + [(1, 1, 1, 0), (1, 1, 1, 1)] * 5
    encoded, index = encode_rows(rows)
    table = encoded.count(np.array([0, 1] * 200 + [2] * 10, np.int32), 3, index)
    assert LIKELIHOOD.agglomerate(table, 2).tolist() == [0, 0, 1]
