"""The estimators' defaults beside other models' defaults, on the same splits of tables.

    python scripts/benchmark_tables.py [FOLDER] [--splits 3] [--only NAME ...]
    python scripts/benchmark_tables.py --rows 10000 --only friedman --splits 1
    python scripts/benchmark_tables.py FOLDER --subjects

scikit-learn's own tables and the generated ones are always there. FOLDER adds those of `FILES`
that it holds. CatBoost takes part if it is installed. With --subjects, it measures the intervals
for new and for known subjects in those tables of `REPEATED` that FOLDER holds.
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LassoCV, LogisticRegression, RidgeCV
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import GroupShuffleSplit
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from jaxnet.estimators import EnsembleClassifier, EnsembleRegressor, TableWarning
from jaxnet.tabular.commands.problem import define_problem
from jaxnet.tabular.reading import read_table

# A file's target, its task, and the columns that would give the target away.
FILES = {
    "penguins.csv": ("species", "classes", ()),
    "sonar.csv": ("61", "classes", ()),
    "winequality-red.csv": ("quality", "numbers", ()),
    "auto-mpg.data": ("mpg", "numbers", ()),
    "ENB2012_data.xlsx": ("Y1", "numbers", ("Y2",)),
    "concrete.csv": ("compressive_strength", "numbers", ()),
    "abalone.csv": ("rings", "numbers", ()),
    "california_housing.csv": ("MedHouseVal", "numbers", ()),
    "diamonds.csv": ("price", "numbers", ()),
}
# Tables of repeated measures, as NAME.csv from Rdatasets, each with its target and its subjects.
REPEATED = {
    "Oxboys": ("height", "Subject"),
    "dietox": ("Weight", "Pig"),
    "ChickWeight": ("weight", "Chick"),
    "Orthodont": ("distance", "Subject"),
    "sleepstudy": ("Reaction", "Subject"),
    "Sitka": ("size", "tree"),
    "Milk": ("protein", "Cow"),
    "BodyWeight": ("weight", "Rat"),
    "Blackmore": ("exercise", "subject"),
    "Cefamandole": ("conc", "Subject"),
    "Earthquake": ("accel", "Quake"),
    "Glucose2": ("glucose", "Subject"),
    "EmplUK": ("emp", "firm"),
    "Produc": ("unemp", "state"),
    "Sitka89": ("size", "tree"),
    "Penicillin": ("diameter", "plate"),
}
BUNDLED = {"iris": True, "wine": True, "breast_cancer": True, "digits": True, "diabetes": False}


class Case(NamedTuple):
    name: str
    x: pd.DataFrame
    y: pd.Series
    classifies: bool


def real_tables(folder: Path | None) -> Iterator[Case]:
    for name, classifies in BUNDLED.items():
        x, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
        yield Case(name, x, y, classifies)
    for file, (target, task, ignore) in FILES.items():
        if folder and (folder / file).exists():
            frame = read_table(folder / file).frame
            problem = define_problem(frame, target, task, ignore=ignore, independent_rows=True)
            yield Case(Path(file).stem, problem.features, problem.target, task == "classes")


def generated_tables(training_rows: int) -> Iterator[Case]:
    """Each has useless columns beside its few useful ones."""
    rng, rows = np.random.default_rng(0), training_rows * 4 // 3
    x, noise = rng.uniform(size=(rows, 12)), rng.normal(size=rows)
    a, b, c, d, e = x.T[:5]
    wide = rng.normal(size=(133, 500))
    tables = {
        "steps": (x, 3 * (a > 0.3) + 2 * (b > 0.6) * (c < 0.5) + np.floor(4 * d) + 0.3 * noise),
        "interactions": (x, 8 * (a - 0.5) * (b - 0.5) + np.where(c > 0.5, d, -e) + 0.2 * noise),
        "skew": (x, np.exp(4 * a + np.sin(6 * b) + (c > 0.8) + 0.3 * noise)),
        "uneven_noise": (x, 10 * a + 5 * b**2 + (0.1 + 2 * c) * noise),
        "friedman": datasets.make_friedman1(rows, 20, noise=1, random_state=0),
        "wide": (wide, wide[:, :5] @ [3, -2, 2, 1.5, 1] + rng.normal(size=len(wide))),
    }
    for name, (inputs, y) in tables.items():
        yield Case(name, pd.DataFrame(inputs).add_prefix("x"), pd.Series(y), False)


def models(case: Case, seed: int) -> dict[str, Any]:
    numbers = list(case.x.select_dtypes("number"))

    def scaled(model: Any) -> Any:
        columns = ColumnTransformer(
            [("numbers", make_pipeline(SimpleImputer(), StandardScaler()), numbers)],
            remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        )
        return make_pipeline(columns, model)

    if case.classifies:
        found = {
            "jaxnet": EnsembleClassifier(random_state=seed),
            "MLP": scaled(MLPClassifier(max_iter=1000, random_state=seed)),
            "Linear": scaled(LogisticRegression(max_iter=1000)),
        }
    else:
        mlp = MLPRegressor(max_iter=1000, random_state=seed)
        found = {
            "jaxnet": EnsembleRegressor(random_state=seed),
            "MLP": scaled(TransformedTargetRegressor(mlp, transformer=StandardScaler())),
            "Linear": scaled(LassoCV() if case.x.shape[1] > len(case.x) else RidgeCV()),
        }
    if find_spec("catboost"):
        name = "CatBoostClassifier" if case.classifies else "CatBoostRegressor"
        kind = getattr(import_module("catboost"), name)
        texts = [name for name in case.x if name not in numbers]
        quiet = {"verbose": False, "allow_writing_files": False}
        # CatBoost takes gaps among numbers, but not among labels.
        filled = FunctionTransformer(lambda x: x.fillna(dict.fromkeys(texts, "")))
        found["CatBoost"] = make_pipeline(
            filled, kind(cat_features=texts, random_seed=seed, **quiet)
        )
    return found


def measure(case: Case, splits: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A loss and a time for each model and split; and for each test row, if its interval held."""
    # Repeated rows stay on one side, or learning by heart would win.
    copies = pd.util.hash_pandas_object(case.x, index=False)
    splitter = GroupShuffleSplit(splits, test_size=0.25, random_state=0)
    records, intervals = [], []
    for seed, (train, test) in enumerate(splitter.split(case.x, groups=copies)):
        # The test rows are drawn at random, so the file's order is no guide to them.
        train = np.random.default_rng(seed).permutation(train)
        x, y = case.x.iloc[test], case.y.iloc[test].to_numpy()
        for name, model in models(case, seed).items():
            started = time.perf_counter()
            model.fit(case.x.iloc[train], case.y.iloc[train])
            seconds = time.perf_counter() - started
            if case.classifies:
                loss = log_loss(y, model.predict_proba(x), labels=model.classes_)
            else:
                loss = root_mean_squared_error(y, model.predict(x))
            records.append({"model": name, "loss": loss, "seconds": seconds})
            if isinstance(model, EnsembleRegressor):
                lower, upper = model.predict_interval(x, coverage=0.9)
                orders = pd.DataFrame({"spread": upper - lower, "prediction": model.predict(x)})
                fifths = (orders.rank(method="first") - 1) * 5 // len(y)
                intervals.append(fifths.assign(held=(lower <= y) & (y <= upper)))
    return pd.DataFrame(records), pd.concat(intervals) if intervals else pd.DataFrame()


def measure_subjects(frame: pd.DataFrame, target: str, subject: str) -> list[float]:
    """The coverage and the median width, in standard deviations, for new subjects and for known.

    Each quarter of the subjects is held out in turn, with a tenth of the other subjects' rows.
    """
    x, y = frame.drop(columns=target), frame[target].to_numpy()
    if x[subject].dtype.kind == "O":
        x = x.astype({subject: "category"})
    rng, records = np.random.default_rng(0), []
    quarters = rng.permutation(len(x))[pd.factorize(x[subject])[0]]
    quarters = np.unique_inverse(quarters).inverse_indices % 4
    for quarter in range(4):
        is_new = quarters == quarter
        test = is_new | (rng.random(len(x)) < 0.1)
        lower, upper = EnsembleRegressor().fit(x[~test], y[~test]).predict_interval(x[test])
        held, widths = (lower <= y[test]) & (y[test] <= upper), (upper - lower) / y.std()
        records.append(pd.DataFrame({"known": ~is_new[test], "held": held, "width": widths}))
    kinds = pd.concat(records).groupby("known").agg({"held": "mean", "width": "median"})
    return list(kinds.to_numpy().ravel())


def show_subjects(folder: Path) -> None:
    show(["Table", "Subjects", "New: cover", "Width", "Known: cover", "Width"], heading=True)
    formats, figures = ["{:.0%}", "{:.2f}"] * 2, []
    for name, (target, subject) in REPEATED.items():
        if (path := folder / f"{name}.csv").exists():
            frame = pd.read_csv(path).drop(columns="rownames", errors="ignore")
            figures.append(measure_subjects(frame.dropna(subset=target), target, subject))
            show([name, str(frame[subject].nunique()), *map(str.format, formats, figures[-1])])
    show(["mean", "", *map(str.format, formats, np.mean(figures, axis=0))])


def coverage(name: str, intervals: pd.DataFrame) -> list[str]:
    by_fifths = (intervals.groupby(by)["held"].mean() for by in ("spread", "prediction"))
    fifths = (" ".join(f"{100 * share:.0f}" for share in shares) for shares in by_fifths)
    return [name, f"{len(intervals):,}", f"{intervals['held'].mean():.1%}", *fifths]


def show(cells: list[str], heading: bool = False) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
    if heading:
        print("|---" * len(cells) + "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="a folder of more tables")
    parser.add_argument("--splits", type=int, default=3, help="random splits of each table")
    parser.add_argument("--only", nargs="+", help="the names of the tables to run")
    parser.add_argument("--rows", type=int, default=1000, help="generated tables' training rows")
    parser.add_argument("--subjects", action="store_true", help="run the repeated measures")
    arguments = parser.parse_args()
    files = [f"{name}.csv" for name in REPEATED] if arguments.subjects else list(FILES)
    folder = arguments.folder or Path()
    if (arguments.folder or arguments.subjects) and not any((folder / f).exists() for f in files):
        parser.error(f"{folder} holds none of {', '.join(files)}")
    warnings.simplefilter("ignore", ConvergenceWarning)
    warnings.simplefilter("ignore", TableWarning)
    if arguments.subjects:
        show_subjects(folder)
        return
    cases = [*real_tables(arguments.folder), *generated_tables(arguments.rows)]
    if unknown := {*(arguments.only or ())} - {case.name for case in cases}:
        parser.error(f"there is no table named {', '.join(sorted(unknown))}")

    show(["Table", "Rows", "Loss", *models(cases[0], 0), "Over the best other"], heading=True)
    covered = {}
    for case in cases:
        if arguments.only and case.name not in arguments.only:
            continue
        records, intervals = measure(case, arguments.splits)
        means = records.groupby("model", sort=False).mean()
        cells = [case.name, f"{len(case.x):,}", "log loss" if case.classifies else "RMSE"]
        cells += [f"{loss:.4g} ({seconds:.1f} s)" for loss, seconds in means.to_numpy()]
        show([*cells, f"{means['loss'].iloc[0] / means['loss'].iloc[1:].min():.2f}"])
        if len(intervals):
            covered[case.name] = intervals
    if covered:
        print()
        fifths = ["By fifths of the spread", "By fifths of the prediction"]
        show(["Table", "Test rows", "90% intervals cover", *fifths], heading=True)
        for name, intervals in (covered | {"all": pd.concat(covered.values())}).items():
            show(coverage(name, intervals))


if __name__ == "__main__":
    main()
