"""A model of the user's own."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from jaxnet.experiment.knobs import Named


@dataclass(frozen=True, repr=False)
class Model(Named):
    """Your own network, for `Recipe(model=...)`. It is differentiated by JAX.

    Attributes:
        init: From a random key to any pytree of float arrays, all of which are trained.
        apply: From that pytree and one row of inputs to the row's last weighted sums. If it has a
            keyword-only `key`, it gets a new one for each row and step in training, and `None`
            when it is measured.
        name: Its label in a result; by default that of `apply`.

    >>> import jax
    >>> line = Model(lambda key: jax.random.normal(key, (3,)), lambda w, x: x @ w, name="line")
    """

    init: Callable[..., Any]
    apply: Callable[..., Any]
    _: KW_ONLY
    name: str = ""

    def __post_init__(self) -> None:
        if not (callable(self.init) and callable(self.apply)):
            raise TypeError("a Model takes two functions: init(key) and apply(params, x)")
        vars(self)["name"] = self.name or getattr(self.apply, "__name__", "model")

    def __repr__(self) -> str:
        return f"Model({self.name!r})"
