import pytest

from sparkclust.data.schema import Field, Schema
from sparkclust.errors import SettingError
from sparkclust.preprocessing.column_selection import select_columns
from sparkclust.settings import Settings

NAMES = ["q1", "q2", "age", "home.city", "home.zip"]
SCHEMA = Schema(Field(tuple(name.split(".")), "text", "string") for name in NAMES)
FEATURE_SETTINGS = {
    "column_weights": 2,
    "bin_edges": [1],
    "ordinal_cols": [1, 2],
    "missing_values": [9],
}
EXCLUSIONS = [
    ({"exclude_cols": ["q1"]}, "excluded"),
    ({"exclude_cols": ["*1"]}, "excluded"),
    ({"input_cols": ["q2"]}, "not among the input columns"),
    ({"outcome_cols": ["q1"]}, "an outcome"),
    ({"weight_col": "q1"}, "the row weights"),
    ({"prediction_col": "q1"}, "an output column"),
]


def select_specs(outcome_cols=(), **settings):
    specs, _ = select_columns(SCHEMA, Settings(**settings), outcome_cols)
    return {spec.field.name: spec for spec in specs}


@pytest.mark.parametrize(("setting", "value"), FEATURE_SETTINGS.items())
def test_rejects_name_but_not_pattern_of_excluded_column(setting, value):
    for exclusion, reason in EXCLUSIONS:
        with pytest.raises(SettingError, match=f"names 'q1'.*{reason}"):
            select_specs(**exclusion, **{setting: {"Q1": value}})
        assert {"q1", "q2"} & select_specs(**exclusion, **{setting: {"q*": value}}).keys() == {"q2"}


@pytest.mark.parametrize(
    "settings",
    [
        {"input_cols": ["q1", "q2"], "outcome_cols": ["q1"]},
        {"weight_col": "q1", "outcome_cols": ["q1"]},
        {"weight_col": "q1", "prediction_col": "q1"},
        {"weight_col": "q1", "categorical_cols": ["q1"]},
        {"ordinal_cols": {"q1": [1, 2]}, "bin_edges": {"q1": [1]}},
        {"ordinal_cols": {"q1": [1, 2, 9]}, "missing_values": {"q1": [9]}},
    ],
)
def test_rejects_contradiction(settings):
    with pytest.raises(SettingError, match="'q1'"):
        select_specs(**settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"input_cols": ["q1", "q2"], "exclude_cols": ["q1"]},
        {"input_cols": ["q*"], "outcome_cols": ["q1"]},
        {"categorical_cols": ["q1"], "outcome_cols": ["q1"]},
        {"weight_col": "q1", "exclude_cols": ["q1"]},
        {"column_weights": {"q1": 0}, "exclude_cols": ["q1"]},
        {"column_weights": {"q1": 0}, "bin_edges": {"q1": [1]}},
        {"column_weights": {"home": 2}, "exclude_cols": ["home.zip", "q1"]},
        {"missing_values": ["q1"], "exclude_cols": ["q1"]},
    ],
)
def test_accepts_consistent_exclusion(settings):
    assert {"q1", "q2"} & select_specs(**settings).keys() == {"q2"}


def test_name_overrides_pattern_between_ordinal_cols_and_bin_edges():
    specs = select_specs(ordinal_cols={"q*": [1, 2], "age": []}, bin_edges={"q1": [1], "age": [1]})
    assert (specs["q1"].ordinal_values, specs["q2"].ordinal_values) == (None, [1, 2])
    assert (specs["age"].ordinal_values, specs["age"].bins) == ([], {"edges": [1]})
