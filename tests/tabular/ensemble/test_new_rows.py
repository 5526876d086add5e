from types import SimpleNamespace

import pytest

from jaxnet.tabular.ensemble.new_rows import read_new_rows
from jaxnet.tabular.features.schema import Schema
from jaxnet.tabular.reading import ReadOptions


@pytest.fixture
def read(tmp_path):
    def read(name, learnt, cell):
        (tmp_path / "new.csv").write_text(f"id,{name}\na,{cell}\n", encoding="utf-8")
        units, schema = {name: learnt} if learnt else {}, Schema({name: "number"})
        model = SimpleNamespace(schema=schema, units=units, date_order=None, decimal=None)
        return read_new_rows(tmp_path / "new.csv", ReadOptions(), model).frame[name].item()

    return read


@pytest.mark.parametrize(
    ("name", "learnt", "cell"),
    [
        ("mass", "kg", "5 KG"),
        ("mass", "kg", "5"),
        ("mass (lbs)", "", "5 lb"),
        ("a (USD)", "", "$5"),
    ],
)
def test_a_unit_that_agrees_is_taken_off(read, name, learnt, cell):
    assert read(name, learnt, cell) == 5


@pytest.mark.parametrize(
    ("name", "learnt", "cell"), [("mass", "g", "5 kg"), ("mass (g)", "", "5 kg"), ("a", "€", "$5")]
)
def test_another_unit_is_refused(read, name, learnt, cell):
    with pytest.raises(ValueError, match="convert its values"):
        read(name, learnt, cell)
