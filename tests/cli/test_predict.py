import io

import jax
import numpy as np
import pandas as pd
import pytest

import jaxnet as jn
from jaxnet.cli.main import main

RNG = np.random.default_rng(0)
SIZE = RNG.uniform(0, 10, 120).round(2)
TABLE = pd.DataFrame(
    {
        "size": SIZE,
        "zone": RNG.choice(["01", "02"], 120),
        "day": pd.date_range("2024-01-01", periods=120).strftime("%d/%m/%Y"),
    }
)
TARGETS = {
    "numbers": 2 * SIZE + RNG.normal(size=120),
    "grades": np.where(SIZE > 5, 7, 3),
    "formulas": np.where(SIZE > 5, "=1+1", "@a"),
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, target in TARGETS.items():
        style = {"sep": "\t", "decimal": ","} if name == "grades" else {}
        TABLE.assign(y=target).to_csv(folder / "table.csv", index=False, **style)
        flags = ["--target", "y", "--out", str(folder / name), "--folds", "4", "--steps", "256"]
        assert main(["fit", str(folder / "table.csv"), *flags]) == 0
    jn.save(folder / "network", jn.init(jax.random.key(0), (1, 1)))
    return folder


@pytest.fixture
def predict(models, tmp_path, capsys):
    def run(model, text, *flags, status=0):
        (tmp_path / "new.csv").write_text(text)
        capsys.readouterr()
        assert main(["predict", str(models / model), str(tmp_path / "new.csv"), *flags]) == status
        return capsys.readouterr()

    return run


def parsed(said):
    return pd.read_csv(io.StringIO(said.out))


def test_numbers_come_with_intervals_in_the_order_of_the_rows(predict):
    said = predict("numbers", TABLE.to_csv(index=False))
    answers = parsed(said)
    assert list(answers) == ["prediction", "lower", "upper"]
    assert abs(answers["prediction"] - 2 * SIZE).mean() < 0.7
    assert not said.err
    narrow = parsed(predict("numbers", TABLE.to_csv(index=False), "--coverage", "0.5"))
    assert (narrow["lower"] > answers["lower"]).all()
    assert (narrow["upper"] < answers["upper"]).all()


@pytest.mark.parametrize(
    "text",
    ["DAY;other;zone;Size\n02/01/2024;x;01;2,5\n", "2.5,01,02/01/2024\n"],
    ids=["respelt and reordered", "no header"],
)
def test_one_row_is_read_as_the_training_file_was(predict, text):
    clean = predict("numbers", "size,zone,day\n2.5,01,2024-01-02\n")
    assert predict("numbers", text).out == clean.out


def test_a_doubtful_number_has_the_decimal_mark_of_the_training_file(predict):
    def row(size, separator):
        return f"size,zone,day\n{size},01,2024-01-02\n".replace(",", separator)

    assert predict("grades", row("1.200", "\t")) == predict("grades", row("1200", ","))
    assert predict("numbers", row("1.200", ";")) == predict("numbers", row("1.2", ","))
    assert predict("grades", row("1.2", "\t")) == predict("grades", row("1.2", ","))
    assert "--decimal" in predict("grades", row("1.200", ","), status=2).err


def test_whole_number_labels_and_the_threshold(predict):
    text = "size,zone,day\n1,01,2024-02-01\n9,01,2024-02-01\n"
    header, *rows = predict("grades", text).out.splitlines()
    assert header == "prediction,probability_3,probability_7"
    assert [row.split(",")[0] for row in rows] == ["3", "7"]
    assert list(parsed(predict("grades", text, "--threshold", "0"))["prediction"]) == [7, 7]


def test_labels_that_look_like_formulas_stay_text(predict):
    answers = parsed(predict("formulas", TABLE.to_csv(index=False)))
    assert set(answers["prediction"]) == {"'=1+1", "'@a"}


def test_rows_unlike_the_training_rows_are_answered_and_named(predict):
    said = predict("numbers", "size,zone,day\n5,09,2024-02-01\n\n900,01,2031-02-01\n")
    assert np.isfinite(parsed(said)).all(axis=None)
    size, day, zone, skipped = said.err.splitlines()
    assert skipped.startswith("No row starts on line 3,")
    assert size.startswith("warning: column 'size' is far outside")
    assert day.endswith("(2024-01-01 to 2024-04-29) in 1 row (line 4)")
    assert zone.endswith("unseen in training ('09', not '01', '02') in 1 row (line 2)")


@pytest.mark.parametrize(
    ("model", "columns", "flags", "message"),
    [
        ("numbers", ["size", "day"], [], "missing: 'zone'"),
        ("numbers", list(TABLE), ["--threshold", "0.5"], "this model predicts numbers"),
        ("numbers", list(TABLE), ["--coverage", "90"], "such as 0.9"),
        ("grades", list(TABLE), ["--coverage", "0.9"], "this one predicts classes"),
        ("grades", list(TABLE), ["--threshold", "2"], "from 0 to 1"),
        ("network", list(TABLE), [], "holds no table model"),
        ("table.csv", list(TABLE), [], "not saved by jaxnet"),
    ],
)
def test_mistakes(predict, model, columns, flags, message):
    said = predict(model, TABLE[columns].to_csv(index=False), *flags, status=2)
    assert message in said.err
    assert not said.out
