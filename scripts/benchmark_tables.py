"""The estimators' defaults beside scikit-learn's models, on the same splits of real tables.

    python scripts/benchmark_tables.py [FOLDER] [--splits 3] [--only NAME ...]
    python scripts/benchmark_tables.py --generate 1000 10000 50000 --splits 1

scikit-learn's own tables are always there. FOLDER adds those of `FILES` that it holds.
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import GroupShuffleSplit
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from jaxnet.estimators import EnsembleClassifier, EnsembleRegressor
from jaxnet.tabular.features.problem import pose
from jaxnet.tabular.reading import read_table

# A file's target, its task, and the columns that would give the target away.
FILES = {
    "penguins.csv": ("species", "classes", ()),
    "sonar.csv": ("61", "classes", ()),
    "winequality-red.csv": ("quality", "numbers", ()),
    "auto-mpg.data": ("mpg", "numbers", ()),
    "ENB2012_data.xlsx": ("Y1", "numbers", ("Y2",)),
}
BUNDLED = {"iris": True, "wine": True, "breast_cancer": True, "digits": True, "diabetes": False}


class Case(NamedTuple):
    name: str
    x: pd.DataFrame
    y: pd.Series
    classifies: bool


def cases(folder: Path | None) -> Iterator[Case]:
    for name, classifies in BUNDLED.items():
        x, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
        yield Case(name, x, y, classifies)
    for file, (target, task, ignore) in FILES.items():
        if folder and (folder / file).exists():
            problem = pose(read_table(folder / file).frame, target, task, ignore=ignore)
            yield Case(Path(file).stem, problem.features, problem.target, task == "classes")


def generated(training_rows: int) -> Case:
    """Friedman's first problem, with 15 useless columns beside its 5."""
    x, y = datasets.make_friedman1(training_rows * 4 // 3, 20, noise=1, random_state=0)
    return Case("friedman1", pd.DataFrame(x).add_prefix("x"), pd.Series(y), False)


def models(case: Case, seed: int) -> dict[str, Any]:
    def scaled(model: Any) -> Any:
        numbers = list(case.x.select_dtypes("number"))
        columns = ColumnTransformer(
            [("numbers", make_pipeline(SimpleImputer(), StandardScaler()), numbers)],
            remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        )
        return make_pipeline(columns, model)

    if case.classifies:
        return {
            "jaxnet": EnsembleClassifier(random_state=seed),
            "MLP": scaled(MLPClassifier(max_iter=1000, random_state=seed)),
            "linear": scaled(LogisticRegression(max_iter=1000)),
            "boosting": scaled(HistGradientBoostingClassifier(random_state=seed)),
        }
    mlp = MLPRegressor(max_iter=1000, random_state=seed)
    return {
        "jaxnet": EnsembleRegressor(random_state=seed),
        "MLP": scaled(TransformedTargetRegressor(mlp, transformer=StandardScaler())),
        "linear": scaled(RidgeCV()),
        "boosting": scaled(HistGradientBoostingRegressor(random_state=seed)),
    }


def measure(case: Case, splits: int) -> tuple[pd.DataFrame, list[bool]]:
    """A score and a time for each model and split, and whether each 90% interval held."""
    # Repeated rows stay on one side, or learning by heart would win.
    copies = pd.util.hash_pandas_object(case.x, index=False)
    splitter = GroupShuffleSplit(splits, test_size=0.25, random_state=0)
    records, covered = [], []
    for seed, (train, test) in enumerate(splitter.split(case.x, groups=copies)):
        x, y = case.x.iloc[test], case.y.iloc[test]
        for name, model in models(case, seed).items():
            started = time.perf_counter()
            model.fit(case.x.iloc[train], case.y.iloc[train])
            seconds = time.perf_counter() - started
            records.append({"model": name, "score": model.score(x, y), "seconds": seconds})
            if isinstance(model, EnsembleRegressor):
                lower, upper = model.predict_interval(x, coverage=0.9)
                covered += list((lower <= y) & (y <= upper))
    return pd.DataFrame(records), covered


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="a folder of more tables")
    parser.add_argument("--splits", type=int, default=3, help="random splits of each table")
    parser.add_argument("--only", nargs="+", help="the names of the tables to run")
    parser.add_argument("--generate", nargs="+", type=int, help="instead, fit so many made-up rows")
    arguments = parser.parse_args()
    if arguments.folder and not any((arguments.folder / file).exists() for file in FILES):
        parser.error(f"{arguments.folder} holds none of {', '.join(FILES)}")
    warnings.simplefilter("ignore", ConvergenceWarning)

    print("| Table | Rows | Score | jaxnet | MLP | Linear | Boosting | 90% intervals cover |")
    print("|---" * 8 + "|")
    pooled = []
    for case in (
        map(generated, arguments.generate) if arguments.generate else cases(arguments.folder)
    ):
        if arguments.only and case.name not in arguments.only:
            continue
        records, covered = measure(case, arguments.splits)
        means = records.groupby("model", sort=False).mean().to_numpy()
        cells = [case.name, f"{len(case.x):,}", "accuracy" if case.classifies else "R²"]
        cells += [f"{score:.3f} ({seconds:.1f} s)" for score, seconds in means]
        cells += [f"{np.mean(covered):.1%}" if covered else ""]
        print(f"| {' | '.join(cells)} |", flush=True)
        pooled += covered
    if pooled:
        print(f"\nPooled, 90% intervals cover {np.mean(pooled):.1%} of {len(pooled):,} rows.")


if __name__ == "__main__":
    main()
