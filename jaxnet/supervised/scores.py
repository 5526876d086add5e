"""What a sweep measures of a network, a chunk of rows at a time so that memory stays small."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxnet.checks import Numbers
from jaxnet.experiment.knobs import Knobs
from jaxnet.experiment.loop import Measurements
from jaxnet.experiment.numbers import Scores
from jaxnet.network.examples import Batch
from jaxnet.network.forward import mean_loss
from jaxnet.supervised.held_out import HalfSums
from jaxnet.training.architecture import Params, flatten
from jaxnet.training.data.batches import Chunks
from jaxnet.training.objective import Objective

Targets: TypeAlias = Literal["numbers", "labels", "one_hot"]
Record: TypeAlias = Callable[..., Any]

SCORES = ("loss", "accuracy", "test_loss", "test_accuracy")
# A stuck network sits at 0.5 plus rounding, so a class counts as learnt only well clear of that.
CLASS_TOLERANCE = 0.4


def tolerance_for(given: float | None, has_classes: bool) -> float | None:
    """Numbers are solved only to a tolerance that the user gives."""
    return CLASS_TOLERANCE if given is None and has_classes else given


def is_solved(errors: Float[Array, "*shape"], tolerance: Any) -> Bool[Array, "*shape"]:
    return errors <= jnp.asarray(tolerance)


class Scorer(NamedTuple):
    """What is measured of a network at a stop, and which scores end its run."""

    targets: Targets
    record: tuple[tuple[str, Record], ...]
    until: Callable[..., Any] | None

    def measure(
        self,
        objective: Objective,
        net: Params,
        train: Chunks,
        test: Chunks | None,
        tolerance: Float[Numbers, ""] | None,
        split: Int[Numbers, ""],
    ) -> Measurements:
        values = {}
        for prefix, rows in (("", train), ("test_", test)):
            if rows is not None:
                scores = score(objective, net, rows, self.targets, split if prefix else None)
                values[f"{prefix}loss"] = scores.loss
                if self.targets != "numbers":
                    values[f"{prefix}accuracy"] = scores.accuracy
                if scores.halves:
                    values |= scores.halves.measurements(self.targets != "numbers")
                if rows is train and tolerance is not None:
                    values["solved"] = is_solved(scores.worst_error, tolerance)
        for (name, _), value in zip(self.record, self.records(objective, net), strict=True):
            values[f"record/{name}"] = jnp.asarray(value, objective.recipe.dtype)
        return values | {"diverged": ~jnp.isfinite(values["loss"])}

    def records(self, objective: Objective, net: Params) -> list[Any]:
        give, whole = objective.recipe.knobs.give, objective.whole(net)
        values = [give(f"the record {name!r}, which is", f)(whole) for name, f in self.record]
        for (name, _), value in zip(self.record, values, strict=True):
            if value is None or isinstance(value, dict | str):
                raise TypeError(f"the record {name!r} must give a number or an array: {value!r}")
        return values

    def should_stop(self, knobs: Knobs, values: Measurements) -> Bool[Array, ""]:
        """Whether `until` holds."""
        assert self.until is not None
        scores = {name: values[name] for name in (*SCORES, "solved") if name in values}
        records = {name: values[f"record/{name}"] for name, _ in self.record}
        hint = "solved needs class targets or a tolerance"
        return Scores(scores | records | scores, hint).satisfy(self.until, knobs)


class Measured(NamedTuple):
    loss: Float[Array, ""]
    accuracy: Float[Array, ""]
    worst_error: Float[Array, ""]
    halves: HalfSums | None


class _Tally(NamedTuple):
    loss: Float[Array, ""]
    right: Float[Array, ""]
    wrong: Float[Array, ""]
    worst_error: Float[Array, ""]
    halves: HalfSums | None


def score(
    objective: Objective, net: Params, rows: Chunks, targets: Targets, split: Any = None
) -> Measured:
    """A network's scores on some rows. Given the run's `split`, also on each half of them."""
    loss = objective.loss

    def tally(batch: Batch) -> _Tally:
        sums = objective.sums(net, batch.x)
        outputs, shares = objective.outputs(sums), batch.shares.squeeze(1)
        if targets == "one_hot":
            is_right = outputs.argmax(1) == batch.y.argmax(1)
        else:
            is_right = jnp.all((outputs >= loss.threshold) == (batch.y >= 0.5), axis=1)
        halves = None
        if split is not None:
            halves = HalfSums.of(
                batch, jax.vmap(loss.value)(sums, batch.y).ravel(), is_right, split
            )
        return _Tally(
            mean_loss(sums, batch, loss),
            jnp.sum(shares * is_right),
            jnp.sum(shares * ~is_right),
            jnp.where(shares > 0, loss.errors(outputs, batch.y).max(1), 0).max(),
            halves,
        )

    def combine(a: _Tally, b: _Tally) -> _Tally:
        sums: _Tally = jax.tree.map(jnp.add, a, b)
        return sums._replace(worst_error=jnp.maximum(a.worst_error, b.worst_error))

    total = rows.reduce(tally, combine)
    # Unlike a plain sum of shares, this ratio is exactly 1 when nothing is wrong.
    return Measured(
        total.loss, total.right / (total.right + total.wrong), total.worst_error, total.halves
    )


def gradient_norm(objective: Objective, net: Params, rows: Chunks) -> Float[Array, ""]:
    """The norm of the gradient of what training minimizes, over all the rows."""
    gradient = flatten(objective.gradient(net, rows)[1])
    return jnp.sqrt(jnp.sum(gradient * gradient))
