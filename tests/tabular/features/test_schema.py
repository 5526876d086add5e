import json

import numpy as np
import pandas as pd
import pytest

from jaxnet.tabular.features.schema import Cells, Schema
from jaxnet.tabular.reading import read_frame

TRAINING = pd.DataFrame(
    {
        "gene": ["Aa", "AA", "aa"] * 4,
        "zip": ["02134", "10001"] * 6,
        "mass": [f"{mass} kg" for mass in [*range(10), -999, -999]],
        "born": ["31/01/56", "01/02/84"] * 6,
        "start": ["06:00", "18:00"] * 6,
        "ripe": ["Yes", "No"] * 6,
    }
)


def schema_of(frame, target=None):
    table = read_frame(frame)
    if target is None:
        return Schema.of(table.frame, table.conventions)
    return Schema.of(table.frame.drop(columns=target), table.conventions, table.frame[target])


@pytest.fixture(scope="module")
def schema():
    return Schema.from_json(json.loads(json.dumps(schema_of(TRAINING, "ripe").to_json())))


def test_json_keeps_it_whole(schema):
    assert schema == schema_of(TRAINING, "ripe")


def test_a_file_and_a_dataframe_give_the_same_cells(schema, tmp_path):
    new = pd.DataFrame(
        {"gene": ["AA"], "zip": [2134], "mass": [-999], "born": ["01/02/57"], "start": ["6:00 am"]}
    )
    new.to_csv(tmp_path / "new.csv", index=False)
    for rows in (new, tmp_path / "new.csv"):
        numbers, labels = schema.cells(schema.read(rows).frame)
        assert labels.tolist() == [["AA", "02134"]]
        assert np.isnan(numbers[0, 0])
        assert numbers[0, 1] == pd.Timestamp("1957-02-01").timestamp()
        assert numbers[0, 8:].tolist() == [6, 1, 0]
    assert schema.number_columns.tolist() == [2] + [3] * 7 + [4] * 3


@pytest.mark.parametrize("dtype", ["str", object, "category"])
def test_common_spellings_are_different_labels(dtype):
    frame = TRAINING[["gene", "ripe"]].astype(dtype)
    schema = schema_of(frame)
    labels = schema.cells(schema.read(frame[:3]).frame).labels
    assert labels.tolist() == [["Aa", "yes"], ["AA", "no"], ["aa", "yes"]]


def test_the_target_is_typed_if_it_is_there_and_stops_nothing(tmp_path):
    schema = schema_of(pd.DataFrame({"x": [1, 2], "y": ["4 kg", "5 kg"]}), "y")

    def read(text):
        (tmp_path / "new.csv").write_text(text)
        return schema.read(tmp_path / "new.csv")

    assert read("id,x,Y\n007,1,6 kg\n").frame.to_dict("records") == [{"id": "007", "x": 1, "y": 6}]
    assert read("3\n").frame.to_dict("records") == [{"x": 3}]
    for cell in ("soon", "6 g", "1e200"):
        table = read(f"x,y\n1,{cell}\n")
        assert table.frame.to_dict("records") == [{"x": 1, "y": cell}]
        assert "Left the target as text" in table.notes[-1]


def test_with_kinds_alone_labels_are_folded_and_years_start_at_1970():
    kinds = {"gene": "text", "born": "date", "share": "number", "took": "number"}
    schema = Schema.from_json({"kinds": kinds, "date_order": "dmy"})
    new = {"gene": ["AA", "NA"], "born": "01/02/56", "share": "5%", "took": pd.Timedelta("1h")}
    numbers, labels = schema.cells(schema.read(pd.DataFrame(new)).frame)
    assert labels.tolist() == [["aa"], ["na"]]
    assert numbers[0, [0, 7, 8]].tolist() == [pd.Timestamp("2056-02-01").timestamp(), 0.05, 3600]


def test_durations_match_whether_they_are_text_or_timedeltas():
    forms = [pd.DataFrame({"x": x}) for x in (["30:00:00"], pd.to_timedelta(["30h"]))]
    for training, value in zip(forms, (30, 108_000), strict=True):
        schema = schema_of(training)
        for new in forms:
            assert schema.cells(schema.read(new).frame).numbers.tolist() == [[value]]


def test_absent_columns_are_named(schema):
    with pytest.raises(ValueError, match="missing: 'born'"):
        schema.cells(schema.read(TRAINING.drop(columns="born")).frame)


def test_rows_are_distinct_if_any_number_or_label_differs():
    numbers = np.array([[1, 2], [2, 1], [1, 2], [1, 2], [np.nan, 2], [np.nan, 2]])
    cells = Cells(numbers, np.array([*"aaab", "", ""], object)[:, None])
    distinct, places = cells.unique()
    assert distinct.rows == 4
    np.testing.assert_equal(distinct.take(places), cells)
