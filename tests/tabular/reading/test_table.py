import datetime
import io

import numpy as np
import pandas as pd
import pytest

from jaxnet.tabular.reading import ReadOptions, read_frame, read_table

CSV = """zip,mass,price,seen,start,town
02134,1.5,$3,31/01/56,08:30,Ayr
10001,?,"$1,200.50",01/02/60,20:15,ayr
02134,2,$4,01/03/84,,Ayr
"""


def test_a_dataframe_of_text_is_typed_as_its_file(read):
    frame = pd.read_csv(io.StringIO(CSV), dtype=str).set_axis([7, 7, 3])
    before, table = frame.copy(), read_frame(frame)
    pd.testing.assert_frame_equal(table.frame, read(CSV).frame)
    assert list(table.kinds.values()) == ["text", "number", "number", "date", "number", "text"]
    assert "--" not in " ".join(table.notes)
    pd.testing.assert_frame_equal(frame, before)


def test_real_dtypes_hold_and_give_no_notes():
    frame = pd.DataFrame(
        {
            "flag": pd.array([True, None], "boolean"),
            "boxed": [True, None],
            "count": pd.array([1, None], "Int64"),
            "span": pd.to_timedelta([1, None], "D"),
            "day": [datetime.date(2024, 1, 31), None],
            "zoned": pd.to_datetime(["2024-01-31T01:00+01:00", None]),
            "code": pd.Categorical([7, None]),
        }
    )
    table, day = read_frame(frame), pd.Timestamp("2024-01-31")
    assert table.frame.iloc[0].tolist() == [1, "True", 1, 86400, day, day, "7"]
    assert table.frame.iloc[1].isna().all()
    assert not table.notes
    assert read_frame(pd.DataFrame({"x": ["NA", "Asia"]})).frame["x"].tolist() == ["NA", "Asia"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*range(20), "tbd"], "row 20: 'tbd' in column 'x' is not a number.*'category'"),
        ([*range(20), np.inf], "row 20: 'inf' in column 'x' is infinite"),
        (["01/02/2024"], "row 0: .*pd.to_datetime"),
        ([*range(20), "<1"], "row 20: '<1' .*replace"),
        ([*range(20), -999], "row 20: '-999' .*leave out"),
    ],
)
def test_errors_about_a_dataframe_name_no_flags(cells, message):
    with pytest.raises(ValueError, match=message) as error:
        read_frame(pd.DataFrame({"x": cells}), target="x")
    assert "--" not in str(error.value)


def test_cells_are_kept_as_they_were_written(read):
    table = read("id,x\n007,1.10\nNA,2 \n", {"x": "number"})
    assert table.frame.to_dict("list") == {"id": ["007", "NA"], "x": [1.1, 2]}
    assert table.written.to_dict("list") == {"id": ["007", "NA"], "x": ["1.10", "2 "]}


def test_kinds_and_a_usual_decimal_are_enough_to_read_new_rows(read, tmp_path):
    table = read("mass;seen\n1,5;31/01/56\n")
    (path := tmp_path / "new.csv").write_text("seen;mass\n01/02/57;1.234\n")
    options = ReadOptions(date_order=table.date_order)
    new = read_table(path, options, kinds=table.kinds, usual_decimal=table.decimal)
    assert new.frame.iloc[0].tolist() == [pd.Timestamp("1957-02-01"), 1234]


@pytest.mark.parametrize(("label", "encoding"), [("кот", "cp1251"), ("猫です", "shift_jis")])
def test_an_encoding_is_named_set_and_remembered(read, label, encoding):
    content = f"kind,n\n{label},1\n".encode(encoding)
    guessed = read(content)
    assert "cp1252" in guessed.notes[0]
    assert "--encoding" in guessed.notes[0]
    table = read(content, encoding=encoding)
    for new in (table, read(content, after=table), read(f"kind,n\n{label},1\n", after=table)):
        assert new.frame["kind"].tolist() == [label]


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8-sig", "UTF-16LE", "mac_roman", "utf8"])
def test_encodings_go_by_their_usual_names(read, encoding):
    assert list(read("größe,n\n1,2\n".encode(encoding), encoding=encoding).frame) == ["größe", "n"]


def test_a_header_line_far_beyond_the_file(read):
    with pytest.raises(ValueError, match="given as --header-line, is empty"):
        read("a,b\n1,2\n", header_line=10**15)
