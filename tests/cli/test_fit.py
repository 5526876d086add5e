import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxnet as jn
from jaxnet.cli.main import main

pytestmark = pytest.mark.slow

QUICK = ["--folds", "4", "--steps", "256"]


@pytest.fixture(autouse=True)
def plants(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    width = rng.uniform(-2, 2, 200).round(3)
    kind = np.where(abs(width) > 1, "<b>$wide^$", "narrow").astype(object)
    kind[:3] = None
    columns = {"id": range(200), "width": width, "bed": rng.integers(0, 8, 200), "site": "north"}
    frame = pd.DataFrame(columns | {"noise": rng.normal(size=200), "kind": kind})
    frame.to_csv("plants.csv", index=False)
    return frame


def test_it_says_what_it_read_and_found(capsys):
    flags = ["--target", "KIND ", "--out", "model", "--report", "page.html", *QUICK]
    assert main(["fit", "plants.csv", *flags]) == 0
    said = capsys.readouterr().out
    model = jn.load("model")
    for pattern in (
        "Read 200 rows and 6 columns",
        "id +number .* left out: an identifier",
        r"width +number +\d+ +0 +-1.989 to 1.989 +input",
        "site +text .* left out: constant",
        "Left out 3 of 200 rows: no 'kind'",
        "Took 'kind' as classes",
        rf"network +{model.cv_score_:#.4g} .*\n +linear model .*\n +guessing ",
        "The network wins",
        r"rise in log loss\n +width",
    ):
        assert re.search(pattern, said), pattern
    assert list(model.feature_names_in_) == ["width", "bed", "noise"]
    page = Path("page.html").read_text()
    assert "Confusion matrix" in page
    assert "data:image/png" in page


def test_labels_that_the_picture_has_no_font_for_go_in_its_caption(plants):
    plants.assign(kind=np.where(plants["width"] > 0, "東", "西")).to_csv("plants.csv", index=False)
    assert main(["fit", "plants.csv", "--target", "kind", "--report", "page.html", *QUICK]) == 0
    assert "1 is 東. 2 is 西." in Path("page.html").read_text(encoding="utf-8")


def test_a_target_that_cannot_be_predicted_gets_a_plain_verdict(capsys):
    flags = ["--target", "noise", "--group", "bed", "--report", "page.html", *QUICK]
    assert main(["fit", "plants.csv", *flags]) == 0
    said = capsys.readouterr().out
    assert "grouped by 'bed'" in said
    assert "not clearly better than guessing" in said
    assert re.search(
        r"90% intervals hold .*\n.*\n +predicted spread( +\d+%){5}\n +prediction ", said
    )
    assert "Predicted against true values" in Path("page.html").read_text()


def test_time_order_scores_only_the_later_half(capsys):
    flags = ["--target", "width", "--time", "id", "--folds", "3", "--steps", "256"]
    assert main(["fit", "plants.csv", *flags]) == 0
    assert "on 99 rows in 3 folds, in time order" in capsys.readouterr().out


def fit(frame, target, capsys, *flags):
    pd.DataFrame(frame).to_csv("table.csv", index=False)
    assert main(["fit", "table.csv", "--target", target, *QUICK, *flags]) == 0
    return capsys.readouterr().out


def test_a_random_walk_is_judged_as_a_forecast(capsys):
    walk = np.random.default_rng(0).normal(size=300).cumsum()
    frame = {"date": pd.date_range("2022", periods=300), "level": walk}
    said = fit(frame, "level", capsys)
    for part in ("2022-01-01 to 2022-10-27", "in time order", "  last known value", "Don't rely"):
        assert part in said
    assert "4 folds, shuffled" in fit(frame, "level", capsys, "--independent-rows")


def test_a_leak_is_named_with_the_way_out(plants, capsys):
    frame = plants[["width", "noise"]].assign(cents=100 * plants["noise"])
    assert re.search("Warning: .*'cents'.*--ignore cents", fit(frame, "noise", capsys))


def test_the_scores_for_new_and_for_known_subjects_come_first(capsys):
    rng, (pig, age) = np.random.default_rng(0), np.indices((20, 8)).reshape(2, -1)
    weight = rng.normal(size=20)[pig] + rng.normal(age / 20, 0.1)
    said = fit({"pig": pig.astype(str), "age": age, "weight": weight}, "weight", capsys)
    new, known = re.match(
        r"For a new 'pig', R2 is (\S+)\. .*\nFor a known 'pig', R2 is (\S+)\. ", said
    ).groups()
    assert float(new) < 0.1 < 0.8 < float(known)


def test_a_wide_untidy_table_gets_a_short_account(capsys):
    frame = pd.DataFrame(np.random.default_rng(0).uniform(1, 9, (100, 40)).round(2)).add_prefix("c")
    frame.iloc[:3, 1:16] = -999
    said = fit(frame.assign(site="a", lab="b"), "c0", capsys, "--report", "page.html")
    assert said.startswith("For new rows, R2 is ")
    assert len(said.splitlines()) < 40
    assert said.count("-999") == 1
    for part in ("Likewise for 'c2', 'c3'", "Left out columns 'site', 'lab': constant"):
        assert part in said
    assert Path("page.html").read_text().count("as missing, 3 in all") == 15


def test_a_rare_class_that_is_never_found_gets_no_praise(capsys):
    x, luck = np.random.default_rng(0).normal(size=(2, 1000))
    said = fit({"x": x, "sick": x / 2 + luck > 2}, "sick", capsys)
    assert re.search(r"recall +precision +AUC\n +True ", said)
    assert "The network finds none of the" in said
    assert "beats guessing" not in said


def test_few_useful_columns_among_many_are_no_win_over_a_line(capsys):
    x = np.random.default_rng(0).normal(size=(100, 501))
    frame = pd.DataFrame(x[:, 1:]).add_prefix("c").assign(y=x[:, :4] @ [1, 3, 2, 2])
    said = fit(frame, "y", capsys)
    assert float(re.search(r"\n +linear model +(\S+)", said)[1]) > 0.8
    assert "network wins" not in said


def test_a_name_that_the_terminal_cannot_show_does_not_stop_the_account(plants, monkeypatch):
    terminal = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    monkeypatch.setattr("sys.stdout", terminal)
    plants.rename(columns={"width": "Łódź"}).to_csv("plants.csv", index=False)
    assert main(["fit", "plants.csv", "--target", "kind", *QUICK]) == 0
    assert rb"\u0141" in terminal.buffer.getvalue()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--target kind --out plants.csv", "would overwrite"),
        ("--target kind --out model --report ./plants.csv", "would overwrite"),
        ("--target kind --out nowhere/model", "no folder nowhere"),
        ("--target colour", "no column 'colour'; the columns are 'id', 'width'"),
        ("--target kind --task numbers", "which is text"),
        ("--target kind --seed -1", "the seed must be"),
    ],
)
def test_mistakes_are_refused_before_any_work(flags, message, capsys):
    before = Path("plants.csv").read_bytes()
    assert main(["fit", "plants.csv", *flags.split()]) == 2
    said = capsys.readouterr()
    assert message in said.err
    assert not said.out
    assert Path("plants.csv").read_bytes() == before


def test_a_target_that_a_guessed_encoding_garbles_points_to_the_flag(capsys):
    Path("old.csv").write_text("x,масса\n1,2\n3,5\n", encoding="cp1251")
    assert main(["fit", "old.csv", "--target", "масса"]) == 2
    assert re.search("cp1252.*--encoding", capsys.readouterr().err)
