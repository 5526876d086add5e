import numpy as np
import pandas as pd
import pytest

from jaxnet.tabular.reading import read_frame

RNG = np.random.default_rng(0)
TEMPERATURES = RNG.normal(12, 9, 200).round(1)
AGES = RNG.integers(18, 80, 200)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (TEMPERATURES, [-999] * 4),
        (TEMPERATURES, [-999]),
        (TEMPERATURES, [-99.9, -99.9, 9999, 9999]),
        (TEMPERATURES * 2, [-99] * 3),
        (TEMPERATURES, [-32768] * 2),
        (RNG.lognormal(6, 1.5, 200).round(), [-999, -888, -999]),
        (TEMPERATURES, [-999.25] * 2),
        (np.resize([9, 19, 29, 49], 200), [-999] * 2),
        (RNG.integers(1, 6, 200), [999] * 2),
        (AGES, [999] * 300),
    ],
)
@pytest.mark.parametrize("target", [None, "x"])
def test_codes_are_missing(read_cells, values, codes, target):
    table = read_cells([*values[:50], *codes, *values[50:]], target=target)
    assert table.frame["x"].dropna().tolist() == values.tolist()
    assert f"'{codes[0]}'" in table.notes[0]


@pytest.mark.parametrize(
    "values",
    [
        np.where(RNG.random(200) < 0.4, 0, RNG.normal(1000, 5, 200)).round(1),
        np.minimum(RNG.lognormal(4, 0.5, 200).round(), 99),
        np.minimum(RNG.lognormal(6, 1, 200).round(), 999),
        np.append(AGES, [99] * 5),
        RNG.choice([0, 1, 10, 100, 1000], 200),
        RNG.choice([-1, 0, 1], 200),
        np.append(RNG.integers(0, 30, 200), [-1] * 4),
    ],
    ids=["zeros", "top-coded", "long tail", "old", "doses", "signs", "frost"],
)
def test_true_values_stay_even_in_a_target(read_cells, values):
    table = read_cells(values, target="x")
    assert (table.frame["x"].tolist(), table.notes) == (values.tolist(), ())


def test_long_tails_lose_nothing():
    rng = np.random.default_rng(1)
    values = rng.lognormal(rng.uniform(0, 6, 400), rng.uniform(0.3, 2, 400), (100, 400)).round()
    assert not read_frame(pd.DataFrame(values)).frame.isna().any(axis=None)


@pytest.mark.parametrize(
    ("values", "code", "is_missing_in_an_input"),
    [
        (AGES, -9, True),
        (RNG.lognormal(2, 1, 200).round(1), -1, True),
        (RNG.integers(1, 6, 200), 99, True),
        (RNG.normal(40, 5, 200).round(), 99, True),
        (RNG.choice([9, 19, 29, 49], 200), 999, False),
        (RNG.normal(22, 1, 200).round(1), -80, False),
        (RNG.uniform(0, 10, 200).round(1), 1000, False),
    ],
    ids=["age", "positive", "rating", "purity", "price", "freezer", "control"],
)
def test_a_doubtful_code_is_noted_in_an_input_and_a_question_in_a_target(
    read_cells, read_column, values, code, is_missing_in_an_input
):
    cells = [*values, *[code] * 5]
    table = read_cells(cells)
    assert table.frame["x"].isna().sum() == 5 * is_missing_in_an_input
    assert str(code) in table.notes[0]
    with pytest.raises(ValueError, match=f"line 202: .*--missing {code} .*--not-missing {code}"):
        read_column(cells, target="x")
    assert read_column(cells, target="x", missing=(str(code),)).count(None) == 5
    assert read_column(cells, target="x", not_missing=(str(code),)) == cells


def test_only_a_sure_code_stops_the_target_of_a_dataframe():
    table = read_frame(pd.DataFrame({"y": [*AGES, 600, 600, 600]}), target="y")
    assert table.frame["y"].max() == 600
    assert "600 lies far" in table.notes[0]
    with pytest.raises(ValueError, match="leave out those rows"):
        read_frame(pd.DataFrame({"y": [*AGES, -999]}), target="y")


def test_new_rows_use_the_codes_of_training(read):
    frame = pd.DataFrame({"age": [*AGES[3:], -1, -1, -1], "sun": AGES, "change": AGES % 3 - 1})
    frame["heat"] = [-999, -999, *TEMPERATURES[2:]]
    training = read(frame.to_csv(index=False))
    assert training.frame.isna().sum().tolist() == [3, 0, 0, 2]
    new = read("age,sun,change,heat\n-1,-999,-1,-999\n400,400,0,999\n", after=training)
    np.testing.assert_array_equal(new.frame, [[np.nan, np.nan, -1, np.nan], [400, 400, 0, 999]])


def test_an_answer_to_one_question_keeps_what_else_was_found(read):
    frame = pd.DataFrame({"x": [*AGES[2:], -999, "n.d."], "y": [*AGES[3:], 600, 600, 600]})
    content = frame.assign(tree=["NA", *["oak"] * 199]).to_csv(index=False)
    for answer, gaps in (({"missing": ("n.d.", "600")}, 3), ({"not_missing": ("600",)}, 0)):
        table = read(content, target="y", **{"missing": ("n.d.",), **answer})
        assert table.frame.isna().sum().tolist() == [2, gaps, 1]
