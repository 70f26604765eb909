"""Parsing, validation, concatenation and serialization of Arrow-backed string dictionaries."""

import pickle

import numpy as np
import pyarrow as pa
import pytest

from sparkclust.data.batch import Batch, from_arrow
from sparkclust.data.string_array import LazyStringArray
from sparkclust.errors import DataError
from tests.tables import fit_column_encoder

CODES = [*map(str, np.random.default_rng(0).integers(10_000, 99_999, 9000))]


def test_parses_plain_numbers_and_iso_timestamps_in_arrow():
    assert LazyStringArray(pa.array(["-1,5", "7"])).parse_plain_numbers(",").tolist() == [-1.5, 7]
    timestamps = pa.array(["1970-01-02", "1970-01-01T00:01:00.5Z", "1970-01-01 00:00:07"])
    assert LazyStringArray(timestamps).parse_iso_timestamps().tolist() == [86400, 60.5, 7]


@pytest.mark.parametrize("n_strings", [5, 500])
def test_invalid_utf8_error_names_column(n_strings):
    strings = pa.array([*map(str.encode, CODES[:n_strings]), b"\xc3("]).view(pa.string())
    with pytest.raises(DataError, match=r"\['x'\] is not valid UTF-8"):
        fit_column_encoder(strings)


def test_concatenates_batches_with_lazy_and_list_dictionaries():
    chunks = [CODES[:500], ["a", None, CODES[0]], CODES[300:900]]
    batches = [
        Batch({"x": from_arrow(pa.array(chunk))}, len(chunk), partition)
        for partition, chunk in enumerate(chunks)
    ]
    column = Batch.concatenate(batches).columns["x"]
    expected = [string for chunk in chunks for string in chunk]
    assert [column.dictionary[index] for index in column.indices] == expected


def test_pickled_slice_excludes_parent_buffers():
    serialized = pickle.dumps(LazyStringArray(pa.array(CODES)[100:103]))
    assert len(serialized) < 1000
    assert list(pickle.loads(serialized)) == CODES[100:103]
