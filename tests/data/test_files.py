"""A file as people save it gives the same numbers as a clean one."""

import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pytest

from latentia import InputError
from latentia.data.table import Table

CLEAN = "id,dose,größe,result\n007,1.5,é,1\n7,2.25,b,0\n8,,b,1\n"
SEMICOLONS = CLEAN.replace(",", ";")
SAVINGS = {
    "clean": CLEAN.encode(),
    "semicolons and decimal commas": SEMICOLONS.replace(".", ",").encode(),
    "tabs in UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "byte-order mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "title rows": ("Dose, by id; 2026\n\n" + SEMICOLONS).encode(),
    "empty rows": CLEAN.replace("\n", "\n,,,\n\n").encode(),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN).encode(),
    "stray spaces": CLEAN.replace(",", " , ").encode(),
    "header case": CLEAN.replace("dose", "DOSE").encode(),
    "missing as NA": CLEAN.replace(",,", ",NA,").encode(),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("2.25", '"2,25"').encode(),
}


@pytest.fixture
def read(tmp_path):
    def reader(content, columns=("id", "dose", "größe")):
        (tmp_path / "table.csv").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return Table.read(tmp_path / "table.csv", columns)

    return reader


@pytest.mark.parametrize("saving", SAVINGS)
def test_each_saving_reads_the_same(read, saving):
    table = read(SAVINGS[saving])
    np.testing.assert_array_equal(table.numbers("dose"), [1.5, 2.25, np.nan])
    assert table.identifiers("id").tolist() == ["007", "7", "8"]
    assert table.labels("größe").tolist() == ["é", "b", "b"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("title\n\nid;dose\n1;2\n\n2;<5\n", "has '<5' in row 6"),
        ("id;dose\n1;1,234\n2;12\n", "decimals or thousands"),
        ("id;dose\n1;1,5\n2;1.234\n", "decimals or thousands"),
        ("id;dose\n1;950\n2;1.234\n", "decimals or thousands"),
        ("id,dose\n1,2\n2,3,5\n", "line 3"),
        ("id,dose,dose\n1,2,3\n", "2 columns of data are named 'dose'"),
        ("id,does\n1,2\n", "Did you mean 'does'"),
        ("id,dose\n", "no rows"),
        ("", "empty"),
        (b"PK\x03\x04\x00\x00\x08\x00\x00\x00!\x00\xff", "not a text table"),
    ],
)
def test_an_ambiguous_or_broken_file_names_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content, ["id", "dose"]).numbers("dose")


@pytest.mark.parametrize("large", ["1,234.5", "1.234,5", "1\u00a0234,5", "1'234.5", "1.2345E3"])
def test_thousands_separators_that_leave_no_doubt_are_read(read, large):
    assert read(f"id;dose\n1;{large}\n2;12\n", ["dose"]).numbers("dose").tolist() == [1234.5, 12]


def test_frames_and_parquet_read_alike(tmp_path):
    frame = pd.DataFrame({"id": [1.0, 2.0, None], "dose": [1, 2, 3]})
    frame.to_parquet(tmp_path / "table.parquet")
    for source in (
        frame,
        frame.convert_dtypes(),
        frame.astype(object),
        pl.from_pandas(frame),
        tmp_path / "table.parquet",
    ):
        table = Table.read(source, ["id", "dose"])
        assert table.labels("id").fillna("").tolist() == ["1", "2", ""]
        assert table.numbers("dose").tolist() == [1, 2, 3]


def test_a_later_change_to_the_callers_frame_is_not_seen():
    frame = pd.DataFrame({"dose": [1.0, 2.0]})
    table = Table.read(frame, ["dose"])
    frame.iloc[0, 0] = 9
    assert table.numbers("dose").tolist() == [1, 2]


@pytest.mark.parametrize(
    ("source", "message"), [("absent.csv", "No such file"), ([1, 2], "not list")]
)
def test_what_is_not_a_table_is_refused(source, message):
    with pytest.raises(InputError, match=message):
        Table.read(source, ["dose"])
