"""Break recipes on purpose, follow the advice of `diagnose`, and count how often it helps.

A case is a task and a sound recipe with one fault, or two. It counts if at least a quarter of its
runs fail. Its advice is the commonest among the failed runs, and is judged on seeds that
`diagnose` never saw. It *helps* if it halves the share of failed runs, or halves the median loss
(or that of guessing, if less) without more failures. Where rows are held out, it must take a tenth
off the held-out loss instead. It *cures* if at most a tenth of the runs then fail. Advice with
nothing to paste counts as not helping.
"""

import argparse
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import jaxnet as jn
from jaxnet.supervised.guessing import examples_of, guessing_loss
from jaxnet.supervised.result import RecipeResult

SEEDS, FRESH_SEEDS = range(32), range(1000, 1032)
ACTIVATIONS = ("tanh", "relu", "sigmoid", "leaky_relu", "gelu", "silu")
# A run on number targets with no tolerance fails if its loss is above this share of guessing's.
POOR = 0.1


class Case(NamedTuple):
    task: str
    fault: str
    recipe: jn.Recipe
    data: jn.Dataset
    tolerance: float | None = None
    test: jn.Dataset | None = None

    def sweep(self, seeds: range) -> RecipeResult:
        options: dict[str, Any] = {"tolerance": self.tolerance, "test": self.test}
        return jn.sweep(self.recipe, self.data, seeds, progress=False, **options)


def tasks(which: str) -> list[Case]:
    """The two sets share no task."""
    random = np.random.default_rng(0)
    x = random.uniform(-1.5, 1.5, (48, 2))
    angle = np.arctan2(x[:, 1], x[:, 0]) / (2 * np.pi) + 0.5
    arc, side = np.linspace(0, np.pi, 48), np.arange(48) % 2
    moons = np.stack([np.cos(arc) + side, np.sin(arc) * (1 - 2 * side) + side / 2], axis=1)
    listed: list[tuple[str, str, jn.Dataset, float | None]] = {
        "tuning": [
            ("xor", "bce", jn.datasets.xor(), None),
            ("circles", "bce", jn.datasets.circles(48), None),
            ("sectors", "cross_entropy", jn.Dataset(x, np.floor(3 * angle)), None),
            ("sine", "mse", jn.datasets.sine(32, noise=0), 0.2),
        ],
        "held-out": [
            ("parity", "bce", jn.datasets.parity(3), None),
            ("moons", "bce", jn.Dataset(moons, side), None),
            ("stripes", "cross_entropy", jn.Dataset(x, np.floor(x[:, 0] + 1.5)), None),
            ("product", "mse", jn.Dataset(x, x[:, 0] * x[:, 1]), 0.3),
            ("bump", "mse", jn.Dataset(x[:, :1], np.exp(-2 * x[:, 0] ** 2)), None),
        ],
    }[which]
    found = [
        Case(name, "", jn.Recipe(loss=loss, epochs=1000), data, tolerance)
        for name, loss, data, tolerance in listed
    ]
    deep = found[1].recipe.replace(hidden=(24, 24), batch_size=16, epochs=200)
    return [*found, found[1]._replace(task=f"deep {found[1].task}", recipe=deep)]


def faults(case: Case, random: np.random.Generator) -> dict[str, Callable[[Case], Case]]:
    """Ways to break a case, each with a size drawn at random."""

    def between(low: float, high: float) -> float:
        return float(f"{np.exp(random.uniform(np.log(low), np.log(high))):.1g}")

    def setting(**changes: Any) -> Callable[[Case], Case]:
        return lambda case: case._replace(recipe=case.recipe.replace(**changes))

    def scaling(x: float = 1, shift: float = 0, y: float = 1) -> Callable[[Case], Case]:
        return lambda case: case._replace(
            data=jn.Dataset(case.data.x * x + shift, case.data.y * y),
            tolerance=case.tolerance and case.tolerance * y,
        )

    rate = case.recipe.learning_rate
    found = {
        "rate high": setting(learning_rate=rate * between(10, 100)),
        "rate very high": setting(learning_rate=rate * between(100, 3000)),
        "rate low": setting(learning_rate=rate / between(20, 10_000)),
        "few epochs": setting(epochs=int(between(3, 40))),
        "large start": setting(init_scale=between(10, 300)),
        "small start": setting(init_scale=float(random.choice([0, between(1e-8, 1e-3)]))),
        "large inputs": scaling(x=between(30, 1e5)),
        "small inputs": scaling(x=between(1e-5, 0.03)),
        "shifted inputs": scaling(shift=between(10, 2000)),
        "few units": setting(hidden=(int(random.integers(1, 3)),)),
        "linear": setting(activation="linear") if random.random() < 0.5 else setting(hidden=()),
    }
    if case.recipe.optimizer == "adam":
        found["decay"] = setting(weight_decay=between(0.5, 30))
    else:
        found["tight clip"] = setting(clip_norm=between(1e-5, 3e-3))
        found["rate high, clipped"] = setting(learning_rate=rate * between(10, 100), clip_norm=1)
    if case.recipe.loss == "mse":
        found["large targets"] = scaling(y=between(100, 1e10))
    return found


def cases(which: str, recipes: int) -> Iterator[Case]:
    """For each task, `recipes` sound recipes broken in every way; then some that overfit."""
    random = np.random.default_rng(["tuning", "held-out"].index(which))
    turn = 0
    for task in tasks(which):
        for _ in range(recipes):
            # The offset changes which optimizer an activation gets, each time round.
            optimizer = ("adam", "sgd")[(turn + turn // len(ACTIVATIONS)) % 2]
            rate = 0.03 if optimizer == "adam" else 0.1 if task.recipe.loss == "mse" else 0.5
            rate /= len(task.recipe.hidden) ** 2
            activation, turn = ACTIVATIONS[turn % len(ACTIVATIONS)], turn + 1
            recipe = task.recipe.replace(
                activation=activation, optimizer=optimizer, learning_rate=rate
            )
            sound = task._replace(recipe=recipe)
            ways = faults(sound, random)
            for name, fault in ways.items():
                yield fault(sound)._replace(fault=name)
            for _ in range(2):
                first, second = random.choice(list(ways), 2, replace=False)
                yield ways[first](ways[second](sound))._replace(fault=f"{first} + {second}")
    for activation in ACTIVATIONS[:recipes]:
        x = random.normal(size=(120, 4))
        train, test = jn.Dataset(x, x[:, 0] + random.normal(size=120)).split(0.7)
        recipe = jn.Recipe(hidden=(16,), activation=activation, loss="mse", epochs=500)
        yield Case("noise", "overfitting", recipe, train, test=test)


def failed(result: RecipeResult) -> np.ndarray:
    if result.plan.holds_out:
        return np.ones(len(result), bool)
    if result.runs["solved"].isna().any():
        return ~(result.runs["loss"].to_numpy() < POOR * guessing(result))
    return ~result.runs["solved"].to_numpy(bool)


def guessing(result: RecipeResult) -> float:
    return guessing_loss(examples_of(result, 0), result.recipe(0).loss)


def follow(case: Case, remedy: str, changes: dict[str, Any]) -> Case:
    """Do as a reader would: change the recipe, and paste the lines about x and y."""
    names = {"x": case.data.x, "y": case.data.y, "tolerance": case.tolerance, "np": np}
    for line in remedy.partition(": ")[0].split("; "):
        if line.startswith(("x = ", "y = ", "tolerance = ")):
            exec(line, names)
    data = jn.Dataset(names["x"], names["y"])
    tolerance: Any = names["tolerance"]
    return case._replace(recipe=case.recipe.replace(**changes), data=data, tolerance=tolerance)


def judge(before: RecipeResult, after: RecipeResult) -> dict[str, bool]:
    if before.plan.holds_out:
        helps = after.runs["test_loss"].median() < 0.9 * before.runs["test_loss"].median()
        return {"helps": helps, "cures": False}
    was, now = (failed(result).mean() for result in (before, after))
    old, new = (result.runs["loss"].median() / guessing(result) for result in (before, after))
    helps = (now < was and now <= was / 2) or (now <= was and new <= min(old, 1) / 2)
    return {"helps": bool(helps), "cures": bool(helps and now <= 0.1)}


def check(case: Case) -> Iterator[dict[str, Any]]:
    """A record for the advice with trials and one for that without; none if the case works."""
    result = case.sweep(SEEDS)
    rows = np.flatnonzero(failed(result))
    if len(rows) < len(result) / 4:
        return
    before = case.sweep(FRESH_SEEDS)
    for mode, options in (("with trials", {}), ("rules alone", {"trials": False})):
        table = jn.diagnose(result, rows, **options).fillna({"cause": "none"})
        advice = table[table["remedy"] == table["remedy"].mode()[0]].iloc[0]
        after = follow(case, advice["remedy"], advice["changes"]).sweep(FRESH_SEEDS)
        labels = {"mode": mode, "task": case.task, "fault": case.fault, "cause": advice["cause"]}
        yield labels | judge(before, after) | {"remedy": advice["remedy"], "recipe": case.recipe}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=["tuning", "held-out"], help="which cases")
    parser.add_argument("--recipes", type=int, default=3, help="sound recipes for each task")
    parser.add_argument("--csv", help="a file for every case's advice and outcome")
    arguments = parser.parse_args()
    listed = cases(arguments.set, arguments.recipes)
    records = pd.DataFrame([record for case in listed for record in check(case)])
    if arguments.csv:
        records.to_csv(arguments.csv, index=False)
    for mode, table in records.assign(cases=1).groupby("mode"):
        counts = table.groupby("cause")[["cases", "helps", "cures"]].sum()
        counts.loc["all"] = counts.sum()
        counts["share helped"] = (counts["helps"] / counts["cases"]).map("{:.0%}".format)
        print(f"{mode}\n{counts.to_string()}\n")


if __name__ == "__main__":
    main()
