import numpy as np
import pandas as pd
import pytest

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"dose": RNG.uniform(0, 10, 40), "mass": RNG.normal(60, 6, 40)}).round(2)


def rows(frame, labels):
    return [f"{label},{a:.2f},{b:.2f}" for label, (a, b) in zip(labels, frame.values, strict=True)]


def text(*lines):
    return "\n".join(["sample,dose,mass", *lines])


@pytest.mark.parametrize(
    "statistics",
    [
        *[[name] for name in ("mean", "sum", "std", "median", "min", "count")],
        ["sum", "mean"],
        ["count", "mean", "std", "sem", "var", "min", "median", "max"],
    ],
    ids=" ".join,
)
@pytest.mark.parametrize("samples", [[f"S{i}" for i in range(40)], range(1, 41), ["a", "b"] * 20])
def test_statistics_go_whatever_they_are_called(read, statistics, samples):
    summary = rows(DATA.agg(statistics), "甲乙丙丁戊己庚辛"[: len(statistics)])
    clean = read(text(*rows(DATA, samples))).frame
    for lines in ([*rows(DATA, samples), *summary], [*summary, *rows(DATA, samples)]):
        table = read(text(*lines), header=True)
        pd.testing.assert_frame_equal(table.frame, clean)
        assert "--keep-lines" in table.notes[0]


def test_rounded_and_partly_empty_summaries_go_unless_kept(read):
    mean, deviation = DATA["mass"].mean(), DATA["mass"].std()
    content = text(*rows(DATA, range(40)), f"Keskiarvo,,{mean:.1f}", f",,{deviation:.1f}")
    assert len(read(content).frame) == 40
    assert read(content, keep_lines=(43,)).lines[-2:] == (41, 43)


def test_arithmetic_alone_finds_a_row_with_no_label(read):
    content = pd.concat([DATA, DATA.agg(["mean", "std"]).round(3)]).to_csv(index=False)
    pd.testing.assert_frame_equal(read(content).frame, DATA)


@pytest.mark.parametrize("statistics", [["sum"], ["mean"], ["mean", "std"]], ids=" ".join)
def test_subtotals_go_with_the_grand_total(read, statistics):
    lines = []
    for name, group in DATA.groupby(np.repeat([*"abcd"], [12, 5, 16, 7])):
        lines += rows(group, name * len(group)) + rows(group.agg(statistics), statistics)
    table = read(text(*lines, *rows(DATA.agg(statistics[:1]), ["Итого"])))
    pd.testing.assert_frame_equal(table.frame[["dose", "mass"]], DATA)


DESIGN = [(a, b, c) for a in (150, 200) for b in (10, 30) for c in (100, 300)]


@pytest.mark.parametrize(
    "frame",
    [
        DATA.loc[DATA.index.repeat(2)],
        DATA.loc[DATA.index.repeat(3)],
        pd.DataFrame({"x": range(1, 30), "y": range(2, 60, 2)}),
        pd.DataFrame({"x": [1, 1, 2, 3, 5, 8, 13, 21, 34, 55], "y": 2 ** np.arange(10)}),
        pd.DataFrame(DESIGN + [(175, 20, 200)] * 3).assign(y=DATA["mass"]),
        pd.DataFrame(np.vstack([RNG.random((30, 40)) < 0.1, np.zeros(40)]).astype(int)),
        pd.concat([DATA, DATA.max().to_frame().T]),
        pd.DataFrame({"n": range(40), "y": [*DATA["mass"][1:], None]}),
    ],
    ids=["twice", "thrice", "line", "series", "centre points", "sparse", "largest again", "index"],
)
def test_orderly_data_is_no_summary(read, frame):
    assert len(read(frame.add_prefix("c").to_csv(index=False)).frame) == len(frame)


@pytest.mark.parametrize("seed", range(20))
def test_random_tables_lose_no_row(read, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(rng.choice([0, 20]), 3, (rng.integers(4, 80), rng.integers(1, 4)))
    frame = pd.DataFrame(values.round(rng.integers(0, 3))).add_prefix("c")
    assert len(read(frame.to_csv(index=False), header=True).frame) == len(frame)


@pytest.mark.parametrize("seed", range(5))
def test_running_sums_that_fit_by_chance_are_no_subtotals(read, seed):
    rng = np.random.default_rng(seed)
    for values in (rng.poisson(0.5, 150), np.sort(rng.uniform(0, 9, 90)).round(1)):
        assert len(read(pd.DataFrame({"x": values}).to_csv(index=False)).frame) == len(values)
