import io
import re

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
    "towns": np.where(SIZE > 9, "Łódź", "ok"),
    "flags": np.where(SIZE > 5, "Yes", "no"),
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
        (tmp_path / "new.csv").write_text(text, encoding="utf-8")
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
    for label in (3, 7):
        said = predict("grades", text, "--threshold", "0", "--positive", str(label))
        assert list(parsed(said)["prediction"]) == [label, label]


def test_a_threshold_is_for_yes_though_it_comes_first_in_the_alphabet(predict):
    answers = parsed(predict("flags", TABLE.to_csv(index=False), "--threshold", "0.1"))
    assert list(answers["prediction"] == "Yes") == list(answers["probability_Yes"] >= 0.1)


def test_the_output_is_utf_8_whatever_the_locale(predict, monkeypatch):
    pipe = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    with monkeypatch.context() as patch:
        patch.setattr("sys.stdout", pipe)
        predict("towns", "size,zone,day\n9.9,01,2024-02-01\n")
    assert pipe.buffer.getvalue().decode().splitlines()[1].startswith("Łódź,")


def test_carried_columns_are_as_they_were_written(predict):
    names = ["007", "1.10", "NA", "a  b ", "", "=1+1"]
    text = "Tag,size,zone,day\n" + "".join(f"{name},2.50,01,01/02/2024\n" for name in names)
    header, *rows = predict("numbers", text, "--carry", "tag", "--carry", "size").out.splitlines()
    assert header == "Tag,size,prediction,lower,upper"
    assert [row.split(",")[:2] for row in rows] == [[n, "2.50"] for n in [*names[:-1], "'=1+1"]]


def test_a_file_with_the_target_is_scored_where_that_is_known(predict):
    y = np.where(np.arange(120) < 20, np.nan, TARGETS["numbers"])
    said = predict("numbers", TABLE.assign(y=y).to_csv(index=False), "--coverage", "0.5")
    assert said.out == predict("numbers", TABLE.to_csv(index=False), "--coverage", "0.5").out
    prediction, lower, upper = parsed(said)[20:].to_numpy().T
    error, covered = (
        np.sqrt(np.mean((prediction - y[20:]) ** 2)),
        (lower <= y[20:]) & (y[20:] <= upper),
    )
    assert re.search(rf"'y' in 100 rows: R2 0.9\d+, RMSE {error:#.4g}", said.err)
    assert f"The 50% intervals hold {covered.mean():.1%}" in said.err


def test_classes_are_scored_by_the_answers_that_were_given(predict):
    text = TABLE.assign(y=["new", *TARGETS["towns"][1:]]).to_csv(index=False)
    said = predict("towns", text, "--threshold", "0", "--positive", "łódź").err
    assert f"accuracy {np.mean(SIZE > 9):#.4g}" in said
    assert re.search(rf"Łódź +{np.sum(SIZE > 9)} +1.000 ", said)
    assert "never saw count as missed: 'new'" in said


@pytest.mark.parametrize(("model", "y"), [("numbers", "4"), ("numbers", "x"), ("grades", "3.0")])
def test_one_row_with_any_target_is_answered(predict, model, y):
    said = predict(model, f"size,zone,day,y\n2,01,2024-02-01,{y}\n")
    assert len(parsed(said)) == 1
    assert ("in 1 row: " in said.err) == (y != "x")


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
        ("grades", list(TABLE), ["--threshold", "0.1"], "any of '3', '7'; name the class"),
        ("grades", list(TABLE), ["--threshold", "0.1", "--positive", "5"], "one of '3', '7'"),
        ("grades", list(TABLE), ["--positive", "3"], "needs that too"),
        ("flags", list(TABLE), ["--threshold", "2"], "from 0 to 1"),
        ("flags", list(TABLE), ["--carry", "id"], "no column 'id'"),
        ("network", list(TABLE), [], "holds no table model"),
        ("table.csv", list(TABLE), [], "not saved by jaxnet"),
    ],
)
def test_mistakes(predict, model, columns, flags, message):
    said = predict(model, TABLE[columns].to_csv(index=False), *flags, status=2)
    assert message in said.err
    assert not said.out


@pytest.mark.slow
def test_an_inferred_bound_is_named_and_warned_of(tmp_path, capsys):
    y = (2 * SIZE + np.random.default_rng(0).normal(0, 0.1, 120)).clip(max=18.5)
    table, new, model = (str(tmp_path / name) for name in ("table.csv", "new.csv", "model"))
    pd.DataFrame({"size": SIZE, "y": y}).to_csv(table, index=False)
    pd.DataFrame({"size": [5, 14.5]}).to_csv(new, index=False)
    assert main(["fit", table, "--target=y", "--out", model, "--folds=4", "--steps=256"]) == 0
    assert "at most 18.5." in capsys.readouterr().out
    assert main(["predict", model, new]) == 0
    assert "inferred bound of 18.5 in 1 row (line 3)" in capsys.readouterr().err
