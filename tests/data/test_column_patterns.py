import pyarrow as pa
import pytest

from sparkclust.data.schema import Field, Schema
from sparkclust.errors import DataError, SettingError
from sparkclust.preprocessing.column_selection import select_columns
from sparkclust.settings import Settings
from tests.tables import fit_local

NAMES = ["Q2_a", "q2_b", "Q20", "Q3 [x] a", "Q3 x a", "Why?", "Why!", "home.city", "home.zip"]
SCHEMA = Schema(Field(tuple(name.split(".")), "text", "string") for name in NAMES)


def select_specs(**settings):
    return {spec.field.name: spec for spec in select_columns(SCHEMA, Settings(**settings))[0]}


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("Q2_*", ["Q2_a", "q2_b"]),
        ("q2?", ["Q20"]),
        ("Q3 [x]*", ["Q3 [x] a"]),
        ("Why?", ["Why?"]),
        (" why? ", ["Why?"]),
        ("hom?", ["home.city", "home.zip"]),
        ("*.zip", ["home.zip"]),
        ("*", NAMES),
    ],
)
def test_resolves_name_before_pattern(pattern, expected):
    assert [field.name for field in SCHEMA.resolve_fields(pattern, "inputCols")] == expected


def test_single_column_lookup_does_not_match_patterns():
    assert "Q2?" not in SCHEMA
    with pytest.raises(DataError, match="which the table lacks"):
        SCHEMA.get_field("Q2?")
    SCHEMA.check_output_columns({"prediction": "Q*"})


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        *((name, ["z*"]) for name in ("input_cols", "exclude_cols", "categorical_cols")),
        *((name, {"z*": [1]}) for name in ("bin_edges", "ordinal_cols", "missing_values")),
        ("column_weights", {"z*": 2}),
    ],
)
def test_rejects_pattern_without_match(setting, value):
    with pytest.raises(DataError, match=r"'z\*'.*no column matches it as a pattern"):
        select_specs(**{setting: value})


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    ("setting", "attribute", "values", "expected"),
    [
        ("column_weights", "weight", [2, 3], [2, 3]),
        ("bin_edges", "bins", [[1], [2]], [{"edges": [1]}, {"edges": [2]}]),
        ("ordinal_cols", "ordinal_values", [[1], [2]], [[1], [2]]),
        ("missing_values", "missing_values", [[1], []], [(1,), ()]),
    ],
)
def test_name_overrides_pattern_in_either_order(setting, attribute, values, expected, step):
    items = list(zip(["Q2_*", "Q2 B"], values, strict=True))[::step]
    specs = select_specs(**{setting: dict(items)})
    assert [getattr(specs[name], attribute) for name in ("Q2_a", "q2_b")] == expected


def test_list_patterns_keep_the_order_of_the_list():
    specs = select_specs(input_cols=["Why*", "Q2*", "Why?"], exclude_cols=["*_b"])
    assert list(specs) == ["Why?", "Why!", "Q2_a", "Q20"]


def test_name_overrides_pattern_between_categorical_cols_and_bin_edges():
    specs = select_specs(categorical_cols=["Q2*"], bin_edges={"Q20": [1]})
    assert [name for name, spec in specs.items() if spec.is_categorical] == ["Q2_a", "q2_b"]
    specs = select_specs(categorical_cols=["Q20"], bin_edges={"Q2*": [1]})
    assert [name for name, spec in specs.items() if spec.bins] == ["Q2_a", "q2_b"]
    with pytest.raises(SettingError, match="in both"):
        select_specs(categorical_cols=["Q2*"], bin_edges={"Q2?": [1]})


def test_pattern_does_not_force_unusable_columns_into_fit():
    table = pa.table(
        {
            "q_answer": ["yes", "no"] * 20,
            "q_id": [f"id{index}" for index in range(40)],
            "q_tags": [["a"]] * 40,
            "q_weight": [1] * 40,
        }
    )
    settings = {"weight_col": "q_weight", "column_weights": {"*": 2}}
    assert fit_local(table, input_cols=["q_*"], **settings).featureWeights == {"q_answer": 2}
    model = fit_local(table, input_cols=["q_*", "q_id"], **settings)
    assert model.inputColumns == ["q_answer", "q_id"]


@pytest.mark.parametrize(
    "ordinal_cols",
    [{"q*": ["a", "b", "c"]}, {"q2": ["x", "y", "z"], "q*": ["a", "b", "c"]}],
    ids=["pattern", "name_overrides_pattern"],
)
def test_greedy_resolves_ordinal_patterns(ordinal_cols):
    orders = {name: ordinal_cols.get(name, ordinal_cols["q*"]) for name in ("q1", "q2")}
    table = pa.table({name: order * 4 for name, order in orders.items()})
    expected = fit_local(table, algorithm="greedy", ordinal_cols=orders).summary
    assert fit_local(table, algorithm="greedy", ordinal_cols=ordinal_cols).summary == expected
