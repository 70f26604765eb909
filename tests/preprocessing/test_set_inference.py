"""Which columns hold sets, and which items they hold."""

import json

import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import adjusted_rand_score

from sparkclust import SettingError
from tests.tables import fit_column_encoder, fit_local

N_ROWS = 400
OPTIONS = ["Bus", "Car", "Bike", "Train", "On foot", "Tram", "Taxi", "Ferry"]
WORDS = [first + second for first in "bdfgklmnprst" for second in ("ana", "elo", "ir", "ust")]


def draw_options(n_options=8, size=None):
    """Return each row's selection, in the order of the questionnaire."""
    rng = np.random.default_rng(0)
    sizes = [size] * N_ROWS if size else rng.integers(1, min(n_options, 4) + 1, N_ROWS)
    return [[OPTIONS[i] for i in sorted(rng.permutation(n_options)[:n])] for n in sizes]


def draw_strings(*templates):
    """Fill each {} of a random template from a vocabulary of its own, with some overlap."""
    rng = np.random.default_rng(0)
    parts = [rng.choice(WORDS[start : start + 14], N_ROWS) for start in (0, 12, 24)]
    return [rng.choice(templates).format(*row) for row in zip(*parts, strict=True)]


def infer_role(values, **settings):
    table = pa.table({"x": values, "other": ["a", "b"] * (len(values) // 2)})
    return fit_local(table, k=1, **settings).columnRoles["x"]


@pytest.mark.parametrize("format_row", [";".join, ", ".join, "|".join, json.dumps, str])
@pytest.mark.parametrize(("n_options", "size"), [(3, None), (8, None), (8, 2), (6, 3)])
def test_multi_select_text_is_a_set(format_row, n_options, size):
    encoder = fit_column_encoder([*map(format_row, draw_options(n_options, size))])
    assert sorted(encoder.items) == sorted(OPTIONS[:n_options])


@pytest.mark.parametrize(
    "templates",
    [
        ["{}, {}"],
        ["{}, {}"] * 20 + ["{}, {}, Jr."],
        ["{} Street, {}, {}", "Flat B, {} Street, {}, {}"],
        ["{}", "{}|{} goods", "{}|{} goods|{} kits"],
        ["The {} was late, but the {} was fine", "Good {}, poor {}, no {}"],
        ["Yes, always", "Yes, sometimes", "No, never", "No", "Yes", "No, but I plan to"],
    ],
)
def test_names_addresses_paths_and_sentences_are_not_sets(templates):
    assert infer_role(draw_strings(*templates))[0] != "set"


def test_settings_decide_otherwise():
    joined = [";".join(row) for row in draw_options()]
    assert infer_role(joined, categorical_cols=["x"])[0] == "category"
    assert infer_role(joined, objective="entropy")[0] == "category"
    assert infer_role(draw_strings("{}, {}"), set_cols=["x"]) == (
        "set",
        "text separated by ',', 26 items",
    )
    assert infer_role(draw_strings("{} {}"), set_cols=["x"]) == (
        "set",
        "text separated by ' ', 26 items",
    )
    assert infer_role(draw_options(), categorical_cols=["*"])[0] == "set"
    with pytest.raises(SettingError, match="two roles"):
        infer_role(joined, set_cols=["x"], categorical_cols=["x"])


def test_embeddings_identifiers_and_addresses_are_left_out():
    rng = np.random.default_rng(0)
    for values, reason in [
        (rng.normal(size=(N_ROWS, 8)).tolist(), "cannot be clustered"),
        (rng.integers(-128, 128, (N_ROWS, 32)).tolist(), "embedding"),
        (rng.integers(10**9, size=(N_ROWS, 3)).tolist(), "identifiers"),
        ([[f"{item}@example.com" for item in row] for row in draw_options()], "email"),
    ]:
        role = infer_role(values)
        assert role[0] == "left out"
        assert reason in role[1]


def test_spellings_and_missing_values_apply_to_items():
    rows = [*(";".join(row) for row in draw_options()), "bus ; CAR;", "Refused;Bus", "NA", ""]
    assert sorted(fit_column_encoder(rows, missing_values=["Refused"]).items) == sorted(OPTIONS)


def test_text_columns_are_words_without_numbers_dates_and_identifiers():
    messages = [
        "Jun 14 15:16:01 sshd[19939]: Failed login, user=ann@example.com from 10.0.0.7",
        "Sun Dec 04 Session 3f2a-bead-cafe of Köln isn't OPEN.",
    ]
    expected = ["failed", "from", "isn't", "köln", "login", "of", "open", "session", "sshd", "user"]
    assert sorted(fit_column_encoder(messages, text_cols=["x"]).items) == expected


def test_log_messages_group_by_event():
    templates = [
        "Received block blk_{} of size {} from /10.0.0.{}",
        "Deleting block blk_{} file /mnt/data/subdir{}/blk_{}",
        "Connection from 10.1.{}.{} closed after {} ms",
        "Connection from 10.1.{}.{} refused: too many clients ({})",
        "Verification succeeded for blk_{}{}{}",
    ]
    rng = np.random.default_rng(0)
    events = rng.choice(5, N_ROWS, p=[0.5, 0.2, 0.2, 0.05, 0.05])
    table = {"x": [templates[event].format(*rng.integers(250, size=3)) for event in events]}
    assert adjusted_rand_score(events, fit_local(table, k=5, text_cols=["x"]).predict(table)) == 1
