"""What a sweep measures of a network, a chunk of rows at a time so that memory stays small."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxnet.checks import Numbers
from jaxnet.network.examples import Batch
from jaxnet.network.forward import mean_loss
from jaxnet.training.data.batches import Chunks
from jaxnet.training.knobs import Knobs, name_of
from jaxnet.training.objective import Objective
from jaxnet.training.skeleton import Params, flatten

Targets: TypeAlias = Literal["numbers", "labels", "one_hot"]
Metric: TypeAlias = Callable[..., Any]
Measurements: TypeAlias = dict[str, Float[Array, "..."]]

SCORES = ("loss", "accuracy", "test_loss", "test_accuracy")


class Gauges(NamedTuple):
    """What is read off a network at a stop, and which readings end its run."""

    targets: Targets
    record: tuple[tuple[str, Metric], ...]
    until: Callable[..., Any] | None

    def read(
        self, objective: Objective, net: Params, train: Chunks, test: Chunks | None
    ) -> Measurements:
        values = {}
        for prefix, rows in (("", train), ("test_", test)):
            if rows is not None:
                scores = score(objective, net, rows, self.targets)
                values[f"{prefix}loss"] = scores.loss
                if self.targets != "numbers":
                    values[f"{prefix}accuracy"] = scores.accuracy
                values.setdefault("worst_error", scores.worst_error)
        recorded = zip(dict(self.record), self.records(objective, net), strict=True)
        return values | {name: jnp.asarray(v, objective.recipe.dtype) for name, v in recorded}

    def records(self, objective: Objective, net: Params) -> list[Any]:
        give, whole = objective.recipe.knobs.give, objective.whole(net)
        values = [give(f"the record {name!r}, which is", f)(whole) for name, f in self.record]
        for (name, _), value in zip(self.record, values, strict=True):
            if value is None or isinstance(value, dict | str):
                raise TypeError(f"the record {name!r} must give a number or an array: {value!r}")
        return values

    def holds(
        self, knobs: Knobs, values: Measurements, tolerance: Float[Numbers, ""] | None
    ) -> Bool[Array, ""]:
        """Whether `until` does."""
        assert self.until is not None
        scores = _Scores(values)
        worst_error = scores.pop("worst_error")
        if tolerance is not None:
            scores["solved"] = worst_error <= jnp.asarray(tolerance)
        verdict = knobs.give("the until function", self.until)(scores)
        if not (isinstance(verdict, bool) or _is_one_bool(verdict)):
            raise TypeError(
                f"the until function {name_of(self.until)!r} must give one bool, as in "
                f"scores['loss'] < 0.01, not {verdict!r}"
            )
        return jnp.reshape(verdict, ())


def _is_one_bool(array: Any) -> bool:
    return isinstance(array, jax.Array) and array.size == 1 and array.dtype.kind == "b"


class _Scores(dict[str, Array]):
    def __missing__(self, name: str) -> Array:
        hint = " (solved needs class targets or a tolerance)" * (name == "solved")
        raise LookupError(f"this sweep has no score {name!r}{hint}, only {', '.join(self)}")


def solved(scores: Measurements) -> Array:
    """What `until="solved"` stands for."""
    return scores["solved"]


class Measured(NamedTuple):
    loss: Float[Array, ""]
    accuracy: Float[Array, ""]
    worst_error: Float[Array, ""]


class _Tally(NamedTuple):
    loss: Float[Array, ""]
    right: Float[Array, ""]
    wrong: Float[Array, ""]
    worst_error: Float[Array, ""]


def score(objective: Objective, net: Params, rows: Chunks, targets: Targets) -> Measured:
    loss = objective.loss

    def tally(batch: Batch) -> _Tally:
        sums = objective.sums(net, batch.x)
        outputs, shares = objective.outputs(sums), batch.shares.squeeze(1)
        if targets == "one_hot":
            is_right = outputs.argmax(1) == batch.y.argmax(1)
        else:
            is_right = jnp.all((outputs >= loss.threshold) == (batch.y >= 0.5), axis=1)
        return _Tally(
            mean_loss(sums, batch, loss),
            jnp.sum(shares * is_right),
            jnp.sum(shares * ~is_right),
            jnp.where(shares > 0, loss.errors(outputs, batch.y).max(1), 0).max(),
        )

    def combine(a: _Tally, b: _Tally) -> _Tally:
        worst_error = jnp.maximum(a.worst_error, b.worst_error)
        return _Tally(a.loss + b.loss, a.right + b.right, a.wrong + b.wrong, worst_error)

    total = rows.reduce(tally, combine)
    # Unlike a plain sum of shares, this ratio is exactly 1 when nothing is wrong.
    return Measured(total.loss, total.right / (total.right + total.wrong), total.worst_error)


def gradient_norm(objective: Objective, net: Params, rows: Chunks) -> Float[Array, ""]:
    """Of what training minimizes, over all the rows."""
    gradient = flatten(objective.gradient(net, rows)[1])
    return jnp.sqrt(jnp.sum(gradient * gradient))
