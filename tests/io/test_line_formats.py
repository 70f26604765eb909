"""The formats "baskets" and "text", and baskets that are read as CSV."""

import gzip
import random

import pytest

from sparkclust.errors import FileError, SettingError
from sparkclust.io.csv.baskets import BasketDecoder
from sparkclust.io.local import read_table
from sparkclust.io.options import ReadOptions
from sparkclust.io.table_stream import TableStream

BASKETS = [["whole milk", "café"], ["tea"], ["jam", "tea", "rolls/buns"]]
CONTENT = "whole milk,café\ntea\njam,tea,rolls/buns\n"


def read_baskets(backend, path, **options):
    names, rows = backend.read_rows(path, format="baskets", **options)
    assert names == ["items"]
    return [basket for (basket,) in rows]


def generate_lines(is_padded):
    rng = random.Random(0)
    items = [f"item {letter}" for letter in "abcdefghijkl"]
    baskets = [rng.sample(items, rng.randint(2, 6)) for _ in range(60)]
    return "".join(",".join(b + [""] * (6 - len(b)) * is_padded) + "\n" for b in baskets)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        *((CONTENT.replace(",", separator), {}) for separator in ",;\t|"),
        *((CONTENT.replace("\n", terminator), {}) for terminator in ("\r\n", "\r", "\n \n,,\n")),
        ("\ufeff" + CONTENT.rstrip(), {}),
        ("whole milk , café,\ntea,,\njam,,tea,rolls/buns", {}),
        ('"whole milk","café",""\n\n"tea"\n"jam","tea","rolls/buns"\n', {}),
        ('"whole milk"  café\ntea \njam tea rolls/buns\n', {}),
        ("sep=:\n" + CONTENT.replace(",", ":"), {}),
        (CONTENT.replace(",", "¦"), {"separator": "¦"}),
        ("a;b\n\n" + CONTENT, {"skip_rows": 2}),
        (CONTENT.encode("utf-16"), {"encoding": "utf-16"}),
    ],
)
def test_spellings_give_the_same_baskets(local_backend, write_file, content, options):
    assert read_baskets(local_backend, write_file(content), **options) == BASKETS


def test_items_may_contain_other_separators(local_backend, write_file):
    path = write_file("apples, red;tea\njam;pears, ripe\ntea;jam\nfigs, dried\n")
    assert read_baskets(local_backend, path)[::3] == [["apples, red", "tea"], ["figs, dried"]]


def test_splitting_words_at_spaces_warns(local_backend, write_file, caplog):
    assert read_baskets(local_backend, write_file("1 2 \n3\n")) == [["1", "2"], ["3"]]
    assert "--separator" not in caplog.text
    read_baskets(local_backend, write_file("whole milk\ntea\n"))
    assert "Pass --separator , if each line is one item" in caplog.text


def test_header_read_as_a_basket_warns(local_backend, write_file, caplog):
    content = generate_lines(is_padded=False)
    read_baskets(local_backend, write_file(content))
    assert "--skip-rows" not in caplog.text
    read_baskets(local_backend, write_file("Item 1,Item 2\n" + content))
    assert "'Item 1,Item 2' is read as a basket" in caplog.text


def test_splittable_and_sequential_files(backend, write_file):
    content = '\ufeffa,"b, c",,\r\n\r\nd\r\n'.encode()
    path = write_file(gzip.compress(content), "baskets.txt.gz")
    assert read_baskets(backend, path) == [["a", "b, c"], ["d"]]
    assert read_baskets(backend, write_file('a,"b\nc"\nd\n')) == [["a", "b\nc"], ["d"]]
    with pytest.raises(FileError, match="line 3: a quote in this row is not closed"):
        read_baskets(backend, write_file('a,b\n\n"c,d\ne\n', "malformed.csv"))


def test_line_numbers_continue_across_blocks():
    blocks = iter([b"title\n", b"subtitle\na,b\r\n", b'c\n"d\n'])
    with pytest.raises(FileError, match="line 5"):
        list(BasketDecoder(2, ",").decode_file(blocks, "baskets.csv"))


def test_large_input_is_streamed(write_file):
    stream, _ = read_table(str(write_file(CONTENT)), ReadOptions("baskets"), max_bytes=1)
    assert isinstance(stream, TableStream)
    assert stream.read_head(5)["items"].to_pylist() == BASKETS


def test_text_lines_are_unmodified(backend, write_file):
    path = write_file('\ufeff  at "main, 1\r\n \r\nsep=;\n', "server.log")
    assert backend.read_rows(path, format="text") == (["text"], [['  at "main, 1'], ["sep=;"]])


def test_rejects_blank_file_and_table_options(local_backend, write_file):
    with pytest.raises(FileError, match="is empty"):
        read_baskets(local_backend, write_file("\n \n"))
    with pytest.raises(SettingError, match="--header-rows is 1, but it does not apply"):
        read_baskets(local_backend, write_file(CONTENT), header_rows=1)


@pytest.mark.parametrize("is_padded", [False, True])
def test_baskets_read_as_csv_name_the_format(local_backend, write_file, is_padded):
    with pytest.raises(FileError, match=r"looks like baskets.*--format baskets"):
        local_backend.read_rows(write_file(generate_lines(is_padded)))


def test_padded_baskets_below_a_header_warn(local_backend, write_file, caplog):
    path = write_file("c1,c2,c3,c4,c5,c6\n" + generate_lines(is_padded=True))
    assert len(local_backend.read_rows(path)[1]) == 60
    assert "--format baskets" in caplog.text


@pytest.mark.parametrize("template", ["{column}{value}", "level {value}", "{value}{row}"])
def test_table_with_dropout_is_not_baskets(local_backend, write_file, caplog, template):
    rng = random.Random(0)
    lines = ["a,b,c,d,e"]
    for row in range(60):
        values = [template.format(column=c, value=rng.randint(1, 4), row=row) for c in "abcde"]
        length = 5 - row % 3
        lines.append(",".join(values[:length] + [""] * (5 - length)))
    assert len(local_backend.read_rows(write_file("\n".join(lines)))[1]) == 60
    assert "baskets" not in caplog.text
