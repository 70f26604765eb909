import json

import numpy as np
import pyarrow as pa
import pytest

from tests.inspection.tables import make_baskets
from tests.tables import fit_local


def to_table(baskets):
    return pa.table({"basket": pa.array(baskets, pa.list_(pa.string()))})


def fit_baskets(baskets):
    return fit_local(to_table(baskets), k=3, set_cols=["basket"], effort=0.2)


def make_long_tailed_baskets(n_rows, seed):
    """Return baskets of which a third hold only items of the tail."""
    baskets, _ = make_baskets(n_rows, seed, tail_size=2, tail_exponent=1.1)
    return [
        basket if index % 3 else [item for item in basket if item.startswith("sku")]
        for index, basket in enumerate(baskets, 1)
    ]


@pytest.fixture(scope="module")
def set_model():
    return fit_baskets(make_baskets(3000)[0])


@pytest.mark.parametrize("n_training_rows", [150, 3000])
def test_reports_no_drift_on_long_tailed_samples(n_training_rows):
    model = fit_baskets(make_long_tailed_baskets(n_training_rows, 0))
    for seed, n_rows in enumerate([1, 20, 200, 200, 10_000], 1):
        drift = model.drift(to_table(make_long_tailed_baskets(n_rows, seed)))
        assert not drift.drifted, str(drift)
    [column] = drift.columns
    assert column.newShare == pytest.approx(column.expectedNewShare, abs=0.05)
    assert column.newShare > 0.1


def test_items_of_one_row_are_not_independent_observations(set_model):
    large_basket = [f"new{index}" for index in range(2000)]
    [column] = set_model.drift(to_table([*make_baskets(300, 1)[0], large_basket])).columns
    assert column.newShare > 0.5
    assert not column.drifted


def test_detects_changed_rates_new_item_and_empty_sets(set_model):
    baskets = [
        [] if index % 20 == 1 else [item for item in basket if item != "milk"]
        for index, basket in enumerate(make_baskets(2000, 1)[0])
    ]
    for basket in baskets[::10]:
        basket.append("oat milk")
    drift = set_model.drift(to_table(baskets))
    [column] = drift.columns
    milk_rate = np.mean(["milk" in basket for basket in make_baskets(3000)[0]])
    expected = [f"milk in 0%, was {milk_rate:.0%}", "oat milk in 10%, was 0%"]
    assert {"no items in 5%, was 0%", *expected} <= set(column.findings)
    assert column.newValues[0] == "oat milk"
    assert json.loads(json.dumps(drift.toDict(), allow_nan=False))["drifted"]


def test_detects_many_rare_new_items(set_model):
    known_items = {item for basket in make_baskets(3000)[0] for item in basket}
    baskets = [[*each, f"new{index}"] for index, each in enumerate(make_baskets(2000, 1)[0])]
    [column] = set_model.drift(to_table(baskets)).columns
    expected = np.mean([item not in known_items for basket in baskets for item in basket])
    assert column.newShare == pytest.approx(expected)
    assert column.findings[0].startswith(f"{expected:.0%} of the items are new")


def test_detects_shift_among_items_below_minimum_rate_change():
    def make_uniform_baskets(first_item, seed):
        numbers = np.random.default_rng(seed).integers(first_item, 600, (6000, 3))
        return np.char.add("sku", numbers.astype(str)).tolist()

    model = fit_baskets(make_uniform_baskets(0, 0))
    assert not model.drift(to_table(make_uniform_baskets(0, 1))).drifted
    assert model.drift(to_table(make_uniform_baskets(300, 1))).driftedColumns == ["basket"]


@pytest.mark.parametrize("basket", [[], ["unknown"]])
def test_flags_table_without_known_items(set_model, basket):
    drift = set_model.drift(to_table([basket] * 100))
    assert drift.driftedColumns == ["basket"]
    json.dumps(drift.toDict(), allow_nan=False)
