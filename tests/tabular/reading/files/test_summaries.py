import itertools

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
@pytest.mark.slow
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


def variation(column):
    return 100 * column.std() / column.mean()


@pytest.mark.parametrize("label", ["CV%", "95% CI", ""])
@pytest.mark.parametrize("statistics", [["sum", "mean", variation], ["mean", variation, "std"]])
def test_an_unknown_statistic_goes_with_the_proven_ones(read, statistics, label):
    labels = [name if isinstance(name, str) else label for name in statistics]
    content = text(*rows(DATA, [f"S{i}" for i in range(40)]), *rows(DATA.agg(statistics), labels))
    pd.testing.assert_frame_equal(read(content).frame[["dose", "mass"]], DATA)


def test_a_row_between_the_data_and_its_statistics_is_asked_about(read):
    content = text(*rows(DATA, range(40)), "Blank,0.1,2.5", *rows(DATA.agg(["mean"]), ["Mean"]))
    with pytest.raises(ValueError, match=r"pass --skip-lines 42 .* or --keep-lines 42"):
        read(content)
    assert read(content, skip_lines=(42,)).lines[-1] == 41
    assert read(content, keep_lines=(42,), text_columns=("sample",)).lines[-1] == 42


def test_rows_added_below_a_total_stay(read):
    content = text(*rows(DATA, range(40)), *rows(DATA.agg(["sum"]), ["All"]), "40,3.5,")
    assert read(content, text_columns=("sample",)).lines[-1] == 43


@pytest.mark.parametrize("layout", ["above", "above, with a total", "below, with an unknown one"])
def test_subtotals_go_wherever_they_stand(read, layout):
    lines = []
    for name, group in DATA.groupby(np.arange(40) // 8):
        data = rows(group, [name] * 8)
        if layout.startswith("above"):
            lines += rows(group.agg(["sum"]), [name]) + data
        else:
            lines += data + rows(group.agg(["mean", "std", variation]), "abc")
    lines += rows(DATA.agg(["sum"]), ["Итого"]) if layout.endswith("total") else []
    pd.testing.assert_frame_equal(read(text(*lines)).frame[["dose", "mass"]], DATA)


@pytest.mark.parametrize("levels", [(40, 60), (5, 10)], ids=["whole", "with more decimals"])
@pytest.mark.parametrize("centres", [1, 3])
def test_centre_points_stay_though_they_are_the_mean_of_every_column(read, levels, centres):
    points = [*itertools.product(levels, repeat=4)] * 2 + [(np.mean(levels),) * 4] * centres
    frame = pd.DataFrame(points).add_prefix("x").assign(y=[20.1, 24.3] * 16 + [22.2] * centres)
    assert len(read(frame.to_csv(index=False, float_format="%g")).frame) == len(frame)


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


@pytest.mark.parametrize("size", [3, 5, 8])
def test_a_small_group_at_either_end_is_no_block_of_summaries(read, size):
    for seed in range(4):
        values = np.random.default_rng(seed).normal(1000, 1, 2 * size).round(1)
        frame = pd.DataFrame({"group": np.repeat(["old", "new"], size), "rate": 0.5, "y": values})
        frame.insert(2, "seed", np.tile(range(size), 2))
        assert len(read(frame.to_csv(index=bool(seed % 2))).frame) == len(frame)
