"""Verdicts on anyone's table of runs."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from helpers import run_python
from matplotlib import pyplot
from scipy import stats

import jaxnet as jn

NEW, OLD = {"algorithm": "new"}, {"algorithm": "old"}
COLUMNS = {"settings": ["algorithm"], "seed": "seed", "data": "env", "maximize": "reward"}


@pytest.fixture
def frame():
    """New is ahead by 0.5 on each of 3 tasks, and a seed's luck is shared."""
    random = np.random.default_rng(0)
    names = {"algorithm": ["old", "new"], "env": ["a", "b", "c"], "seed": range(10, 22)}
    table = pd.MultiIndex.from_product(names.values(), names=list(names)).to_frame(index=False)
    luck = np.tile(random.normal(size=36), 2) + 0.2 * random.normal(size=72)
    table["reward"] = (
        luck + 0.5 * (table["algorithm"] == "new") + np.tile(np.repeat([0, 3, 6], 12), 2)
    )
    return table.sample(frac=1, random_state=0)


def compare(frame, **changes):
    return jn.compare(jn.Runs(frame, **COLUMNS | changes), NEW, OLD)


def test_sides_with_the_same_seeds_are_paired_and_others_are_not(frame):
    paired, unpaired = compare(frame), compare(frame, seed=None)
    means = frame.groupby("algorithm")["reward"].mean()
    assert paired.difference == unpaired.difference == pytest.approx(means["new"] - means["old"])
    assert (paired.paired, paired.significant, unpaired.paired) == (True, True, False)
    assert unpaired.high - unpaired.low > 3 * (paired.high - paired.low)
    assert "36 and 36 unpaired runs on 3 tasks" in repr(unpaired)
    assert not compare(frame.assign(seed=frame["seed"] + (frame["algorithm"] == "new"))).paired


def test_each_task_counts_equally_and_one_that_a_side_lacks_is_left_out(frame):
    uneven = frame.query("algorithm == 'old' or env == 'b' or (env == 'a' and seed < 14)")
    found, means = compare(uneven), uneven.groupby(["algorithm", "env"])["reward"].mean()
    assert found.difference == pytest.approx((means["new"] - means["old"]).mean())
    assert "runs on env=c, so that is left out" in repr(found)
    with pytest.raises(ValueError, match="no task in common"):
        compare(frame.query("(algorithm == 'old') == (env == 'a')"))


def test_one_tasks_scale_is_named_and_doesnt_sway_the_wins(frame):
    on_c = frame["env"] == "c"
    found = compare(frame.assign(reward=frame["reward"].mask(on_c, -1000 * frame["reward"])))
    assert "The scale of env=c" in repr(found)
    assert found.difference < 0
    assert found.wins > 0.5
    assert "scale" not in repr(compare(frame))


def test_a_mapping_of_arrays_is_taken_as_rliable_takes_it():
    ppo, sac = np.random.default_rng(0).normal(size=(2, 8, 5))
    runs = jn.Runs({"ppo": ppo, "sac": sac[:6] + 2}, maximize="score")
    assert list(runs.runs)[:3] == ["setting", "task", "score"]
    found = jn.compare(runs, {"setting": "sac"}, {"setting": "ppo"}, statistic="iqm")
    assert found.mean_b == pytest.approx(stats.trim_mean(ppo, 0.25, axis=None))
    assert found.wins == pytest.approx(np.mean(sac[:6, None] + 2 > ppo))
    assert repr(found).startswith("setting=sac is better than setting=ppo: iqm score")
    with pytest.raises(ValueError, match="4, 5 tasks"):
        jn.Runs({"ppo": ppo, "sac": sac[:, :4]})


def test_a_missing_score_is_a_failed_run_that_counts(frame):
    frame.loc[(frame["algorithm"] == "new") & (frame["seed"] < 19), "reward"] = np.nan
    runs = jn.Runs(frame, **COLUMNS)
    assert runs.summary().groupby("algorithm")["failed"].sum().to_dict() == {"new": 27, "old": 0}
    assert "is worse than" in repr(jn.compare(runs, NEW, OLD))
    assert "27 failed runs" in repr(jn.findings(runs))
    assert "27 failed runs" in repr(compare(frame, maximize=None))


def test_a_logs_last_record_is_its_score_though_other_rows_come_between(frame):
    log = pd.concat(
        frame.assign(step=step, reward=frame["reward"] * step / 9) for step in (9, 1, 5)
    )
    others = frame.assign(step=10, reward=np.nan, rate=0.1)
    runs = jn.Runs(pd.concat([log, others]), **COLUMNS, step="step")
    assert jn.compare(runs, NEW, OLD).difference == pytest.approx(compare(frame).difference)
    assert runs.steps.tolist() == [1, 5, 9, 10]
    np.testing.assert_allclose(runs.curves["reward"][:, 1], runs.runs["reward"] * 5 / 9)
    cut_short = jn.Runs(log.query("step < 9 or seed > 10"), **COLUMNS, step="step")
    assert "6 runs ended well before step 9" in repr(jn.findings(cut_short))


def test_without_a_direction_nothing_is_best(frame):
    runs = jn.Runs(frame, **COLUMNS | {"maximize": None})
    assert "algorithm=new is higher than" in repr(jn.compare(runs, NEW, OLD))
    found = jn.findings(runs)
    assert (found.best, found.highest, found.lowest) == (None, NEW, OLD)
    with pytest.raises(ValueError, match="minimize"):
        jn.compare(runs, {}, OLD)
    assert (
        jn.findings(jn.Runs(frame, **COLUMNS | {"maximize": None, "minimize": "reward"})).best
        == OLD
    )


def test_a_setting_that_nearly_always_loses_is_worse_whatever_its_mean():
    steady = np.random.default_rng(0).normal(size=100)
    runs = jn.Runs({"steady": steady, "wild": np.r_[1e9, steady[1:] - 4]}, maximize="score")
    found = jn.compare(runs, {"setting": "wild"}, {"setting": "steady"})
    assert repr(found).startswith("setting=wild is worse than setting=steady in most runs")
    assert "extreme runs decide the mean" in repr(found)
    assert "most of its runs lose to those of setting=steady" in repr(jn.findings(runs))


def test_the_winners_score_is_free_of_its_luck():
    random, covered, scores = np.random.default_rng(0), 0, []
    for _ in range(100):
        truths = 0.2 * random.normal(size=20)
        table = pd.DataFrame({"n": np.repeat(range(20), 10), "y": np.repeat(truths, 10)})
        table["y"] += random.normal(size=200)
        found = jn.findings(jn.Runs(table, settings="n", maximize="y"))
        covered += found.low <= truths[found.best["n"]] <= found.high
        scores.append([found.score, truths[found.best["n"]], table.groupby("n")["y"].mean().max()])
    score, truth, seen = np.mean(scores, axis=0)
    assert covered >= 93
    assert score == pytest.approx(truth, abs=0.1)
    assert seen > truth + 0.4


def test_a_narrow_interval_gets_the_digits_that_it_needs():
    a, b = np.random.default_rng(0).normal(size=(2, 1000))
    found = jn.compare(jn.Runs({"a": 1168 + a, "b": 1000 + b}), {"setting": "a"}, {"setting": "b"})
    assert f"+{found.difference:.2f} (95% interval +{found.low:.2f} to +{found.high:.2f}" in repr(
        found
    )


@pytest.mark.parametrize(
    ("change", "columns", "message"),
    [
        (lambda f: f, {"seed": "sed"}, "no column 'sed', only algorithm, env"),
        (
            lambda f: f.astype({"reward": object}).replace(f["reward"].iloc[3], "oom"),
            {},
            "'oom' in row 3",
        ),
        (lambda f: f, {"data": None}, "two rows are for one run.*'env' tells them apart"),
        (lambda f: pd.concat([f, f[:1]]), {}, "two rows are for one run.*Drop the repeats"),
        (lambda f: f.query("seed == 10"), {}, "at least 5 seeds on each side, and has 1"),
        (lambda f: f.assign(seed=f["seed"].where(f["seed"] > 10)), {}, "seed is missing in row"),
        (lambda f: f.assign(time=f["reward"] + 1), {"maximize": None}, "several metrics"),
        (lambda f: f[:0], {}, "no rows"),
        (lambda f: f, {"settings": None}, "settings="),
    ],
)
def test_a_fault_is_named(frame, change, columns, message):
    with pytest.raises((TypeError, ValueError), match=message):
        compare(change(frame), **columns)


@pytest.mark.parametrize("call", [jn.findings, jn.plot_curves, lambda f: jn.compare(f, NEW, OLD)])
def test_a_bare_dataframe_is_pointed_to_runs(frame, call):
    with pytest.raises(TypeError, match=r"jaxnet.Runs\(table"):
        call(frame)


@pytest.mark.slow
def test_pictures_and_the_report_keep_names_as_text(frame, tmp_path):
    nasty = r"<script>$\oops$"
    frame = frame.replace({"algorithm": {"old": nasty}, "env": {"a": nasty}})
    log = pd.concat(frame.assign(step=step, reward=frame["reward"] * step) for step in (0, 1))
    runs = jn.Runs(
        log.rename(columns={"reward": nasty}), **COLUMNS | {"maximize": nasty}, step="step"
    )
    new = frame.query("algorithm == 'new'")
    *_, mean = jn.plot_aggregates(runs)
    assert mean.lines[0].get_xdata()[0] == pytest.approx(new["reward"].mean())
    thresholds, shares = jn.plot_profiles(runs).lines[0].get_data()
    assert shares == pytest.approx([np.mean(new["reward"] > each) for each in thresholds])
    curves = jn.plot_curves(runs, where=NEW | {"env": "b"})
    assert curves.lines[0].get_ydata()[1] == pytest.approx(new.query("env == 'b'")["reward"].mean())
    assert len(curves.collections) == 1
    for ax in (
        jn.plot_heatmap(runs, "algorithm", "env"),
        *jn.plot_search(runs),
        jn.plot_curves(runs, mean=False),
    ):
        ax.figure.canvas.draw()
    pyplot.close("all")

    jn.report(runs, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "<script" not in page
    assert len(re.findall("<img", page)) == 3
    assert jn.findings(runs).verdict in html.unescape(page)


@pytest.mark.slow
def test_verdicts_start_no_jax_backend():
    code = """
import jax, jaxnet as jn
runs = jn.Runs({"a": [1, 2, 3, 4, 5], "b": [2, 3, 4, 5, 7]}, maximize="score")
str(runs), str(jn.findings(runs)), jn.compare(runs, {"setting": "a"}, {"setting": "b"})
print(jax._src.xla_bridge.backends_are_initialized())
"""
    assert run_python("-c", code) == "False\n"


def test_a_setting_that_has_hardly_begun_takes_nothing_from_the_rest():
    table = pd.MultiIndex.from_product([["a", "b"], ["x", "y"], range(8)]).to_frame(False)
    table[3] = np.random.default_rng(0).normal(5 * (table[0] == "b"))
    table.columns = ["setting", "task", "seed", "score"]
    begun = pd.concat([table, table[:1].assign(setting="c")], ignore_index=True)
    columns = {"settings": "setting", "data": "task", "seed": "seed", "maximize": "score"}
    before, after = (jn.findings(jn.Runs(each, **columns)).verdict for each in (table, begun))
    assert after == f"{before} That leaves out 1 unfinished setting, with too few runs."


@pytest.mark.parametrize(("failures", "best"), [(3, "hot"), (15, "safe"), (24, "safe")])
def test_a_setting_that_mostly_fails_is_not_the_best(failures, best):
    random = np.random.default_rng(0)
    hot, safe = random.normal([[0.95], [0.9]], 0.002, (2, 30))
    hot[:failures] = np.nan
    runs = jn.Runs({"hot": hot, "safe": safe}, maximize="score")
    found, comparison = jn.findings(runs), jn.compare(runs, {"setting": "hot"}, {"setting": "safe"})
    assert found.best == {"setting": best}
    assert ("10% failed" if best == "hot" else "passes over setting=hot") in found.verdict
    assert (comparison.lead == 1) == (best == "hot")
    assert f"{failures / 30:.0%} and 0% failed" in str(comparison)


def sparse_log():
    rows = [
        {"model": model, "seed": seed, "step": step, "epoch": step, name: step + seed + model}
        for model in (0, 10)
        for seed in range(5)
        for step in (1, 2)
        for name in ("train", "valid")
    ]
    return pd.DataFrame(rows)


def test_rows_for_one_step_that_fill_different_columns_are_one_record():
    ids = {"settings": "model", "seed": "seed", "step": "step", "maximize": "valid"}
    runs = jn.Runs(sparse_log(), **ids).runs
    assert list(runs["valid"]) == list(runs["train"]) == [2, 3, 4, 5, 6, 12, 13, 14, 15, 16]
    with pytest.raises(ValueError, match="two rows"):
        jn.Runs(pd.concat([sparse_log()] * 2), **ids)


def test_a_log_that_is_taken_for_runs_gets_a_warning():
    runs = jn.Runs(sparse_log().dropna(subset="valid"), settings="model", maximize="valid")
    assert "records of one run" in jn.findings(runs).verdict


def test_failures_on_a_task_that_a_side_leaves_out_dont_count_against_it():
    hot, safe = np.random.default_rng(0).normal([[[0.95]], [[0.9]]], 0.002, (2, 30, 2))
    hot[:, 1] = np.nan
    runs = jn.Runs({"hot": hot, "safe": safe}, maximize="score")
    comparison = jn.compare(runs, {"setting": "hot", "task": 0}, {"setting": "safe", "task": 0})
    assert "is better than" in str(comparison)
    assert "in most runs" not in str(comparison)
    assert "failed" not in str(comparison)
