"""Deciding a file's decimal mark and date order, once, from all of its columns."""

from collections.abc import Collection
from functools import partial

from sparkclust.data.batch import Batch
from sparkclust.data.dataset import Dataset, ScanRequest, scan_and_reduce
from sparkclust.errors import DataError
from sparkclust.parsing.notation import NotationEvidence, NotationSetting, collect_evidence

_MAX_HEAD_ROWS = 10_000
_MAX_HEAD_VALUES = 500_000
# For each column and batch.
_MAX_STRINGS = 500
# A column in which fewer strings are numbers, or dates, proves nothing.
_MIN_PARSABLE_FRACTION = 0.8

# By setting, then by column.
_Evidence = dict[NotationSetting, dict[str, NotationEvidence]]


def compute_head_size(n_columns: int) -> int:
    """Return the number of rows at the start of a file that `detect_notation` examines first."""
    return min(_MAX_HEAD_ROWS, _MAX_HEAD_VALUES // max(n_columns, 1))


def detect_notation(
    head: Dataset,
    dataset: Dataset,
    settings: Collection[NotationSetting],
    inferred_columns: Collection[str],
    dependent_columns: Collection[str],
    ignored_columns: Collection[str] = (),
) -> dict[str, str]:
    """Return the value of each of `settings` on which all columns that prove one agree.

    All of `dataset` is scanned only if its `head` has ambiguous strings and no proof. Where columns
    disagree, each of `inferred_columns` can still go by its own proof. Raise DataError if one that
    has none, or one of `dependent_columns`, has an ambiguous string. `ignored_columns` prove
    nothing.
    """
    # In a typed file, the string "1,2" is more likely a list than a number.
    settings = [each for each in settings if each == "date_order" or dataset.schema.is_untyped]
    columns = [field.name for field in head.schema.fields if field.kind == "text"]
    columns = [name for name in columns if name not in ignored_columns]
    used_columns = {*inferred_columns, *dependent_columns}
    notation: dict[str, str] = {}
    for setting, evidence in _scan_evidence(head, columns, settings).items():
        has_proof = any(each.proof_counts for each in evidence.values())
        ambiguous = [name for name in evidence if evidence[name].ambiguous_example]
        if not has_proof and used_columns.intersection(ambiguous):
            evidence = _scan_evidence(dataset, list(evidence), [setting])[setting]
        column_by_value = {v: name for name, each in evidence.items() for v in each.proven_values}
        if len(column_by_value) == 1:
            notation[setting] = min(column_by_value)
        elif column_by_value:
            for name, each in evidence.items():
                has_own_proof = name in inferred_columns and len(each.proven_values) == 1
                if each.ambiguous_example and name in used_columns and not has_own_proof:
                    raise _create_conflict_error(name, evidence, column_by_value)
    return notation


def _scan_evidence(
    dataset: Dataset, columns: list[str], settings: Collection[NotationSetting]
) -> _Evidence:
    """Return the evidence of the columns that hold mostly numbers, or mostly dates."""
    if not columns or not settings:
        return {}
    request = ScanRequest(columns, partial(_collect_batch_evidence, tuple(settings)))
    evidence = scan_and_reduce(dataset, request, _merge_evidence, "detect the notation", 0) or {}
    return {
        setting: {
            name: each
            for name, each in by_column.items()
            if each.parsable_count >= _MIN_PARSABLE_FRACTION * each.string_count
        }
        for setting, by_column in evidence.items()
    }


def _collect_batch_evidence(settings: tuple[NotationSetting, ...], batch: Batch) -> _Evidence:
    return {
        setting: {
            name: collect_evidence(column, setting, _MAX_STRINGS)
            for name, column in batch.columns.items()
        }
        for setting in settings
    }


def _merge_evidence(left: _Evidence, right: _Evidence) -> _Evidence:
    return {
        setting: {name: each + right[setting][name] for name, each in by_column.items()}
        for setting, by_column in left.items()
    }


def _create_conflict_error(
    name: str, evidence: dict[str, NotationEvidence], column_by_value: dict[str, str]
) -> DataError:
    proofs = " and ".join(
        f"in {column!r}, {evidence[column].describe_proof(value)}"
        for value, column in sorted(column_by_value.items())
    )
    return DataError(
        f"The file mixes notations: {proofs}. So {evidence[name].ambiguous_example!r} in the "
        f"column {name!r} is ambiguous. {evidence[name].describe_remedy()}"
    )
