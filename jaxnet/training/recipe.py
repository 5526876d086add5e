"""Everything that describes a run, apart from its data and its seed."""

import dataclasses
import numbers
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import numpy as np
import optax

from jaxnet.checks import check_name, is_traced, type_name, whole_number
from jaxnet.experiment.knobs import Knobs, stack_floats
from jaxnet.network.activations import Activation, get_hidden_activation
from jaxnet.network.initializers import Initializer, check_initializer
from jaxnet.network.losses import Loss, get_loss
from jaxnet.network.pytree import pytree
from jaxnet.training.model import Model
from jaxnet.training.optimizers import check_range
from jaxnet.training.schedules import SCHEDULES, Schedule

FLOAT_FIELDS = ("init_scale", "learning_rate", "momentum", "weight_decay", "clip_norm")
# The fields that a user's model, or a starting network, overrides.
MLP_FIELDS = ("hidden", "activation", "output", "initializer", "init_scale")
# The fields that are printed and saved only when they are set.
_OPTIONAL_FIELDS = ("model", "penalty", "knobs")


@pytree(*FLOAT_FIELDS, "knobs")
@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Recipe:
    """How to build and train a network. Floats are traced: new values compile nothing.

    Attributes:
        hidden: The hidden layers' widths; `()` for none.
        activation: The hidden layers' activation, by name or as an `Activation`.
        output: The last layer's activation. By default what the loss needs; linear for `mse`.
        loss: `bce`, `cross_entropy`, `mse`, `hinge`, `perceptron` or a `Loss`.
        initializer: As for `init`. By default the one that suits the activation.
        init_scale: A factor on the starting weights and biases.
        optimizer: `adam`, `sgd`, or a function from a learning rate to an optax optimizer.
        learning_rate: The size of a step, before the schedule's factor.
        momentum: For `sgd` only.
        weight_decay: For `adam` only, where it is decoupled as in AdamW.
        schedule: `constant`, `linear`, `cosine`, `warmup_cosine`, or a function from progress
            (steps taken over all steps) to a factor on the rate.
        clip_norm: The largest norm that a run's whole gradient may have; `None` for any.
        epochs: How many times every row is used.
        batch_size: Rows for each update; `None` for all of them.
        shuffle: Whether each epoch's batches are drawn in a new order.
        dtype: `float32`, or `float64` with JAX's x64 switch on.
        model: Your own `Model`, in place of the MLP that `hidden` to `init_scale` describe.
        penalty: A function of the network, which is added to what training minimizes.
        knobs: Your own settings. Each of your functions gets those that it names as keyword-only
            parameters.

    >>> Recipe(hidden=(2,)).replace(learning_rate=0.5).learning_rate
    0.5
    """

    hidden: tuple[int, ...] = (8,)
    activation: str | Activation = "tanh"
    output: str | Activation | None = None
    loss: str | Loss = "bce"
    initializer: str | Initializer | None = None
    init_scale: float = 1.0
    optimizer: str | Callable[..., optax.GradientTransformation] = "adam"
    learning_rate: float = 0.05
    momentum: float = 0.0
    weight_decay: float = 0.0
    schedule: str | Schedule = "constant"
    clip_norm: float | None = None
    epochs: int = 2000
    batch_size: int | None = None
    shuffle: bool = True
    dtype: str = "float32"
    model: Model | None = None
    penalty: Callable[..., Any] | None = None
    knobs: Any = Knobs({})  # noqa: RUF009 (given as any mapping, and frozen)

    def __new__(cls, *positional: Any, **fields: Any) -> "Recipe":
        for name in fields:
            check_name("recipe field", name, FIELDS)
        # `replace` passes every field, so for a copy `__post_init__` checks the values instead.
        if fields.get("model") is not None and len(fields) < len(FIELDS):
            _refuse_mlp_fields(fields)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        widths = self.hidden if isinstance(self.hidden, Iterable) else (self.hidden,)
        fields = vars(self)
        fields["hidden"] = tuple(whole_number("a hidden layer's width", width) for width in widths)
        fields["epochs"] = whole_number("epochs", self.epochs, least=0)
        if self.batch_size is not None:
            fields["batch_size"] = whole_number("batch_size", self.batch_size)
        if not isinstance(self.shuffle, bool | np.bool_):
            raise TypeError(f"shuffle must be True or False, not {self.shuffle!r}")
        fields["shuffle"] = bool(self.shuffle)
        fields["dtype"] = self.dtype if isinstance(self.dtype, str) else np.dtype(self.dtype).name
        fields["schedule"] = "constant" if self.schedule is None else self.schedule
        for name in FLOAT_FIELDS:
            if name != "clip_norm" or self.clip_norm is not None:
                fields[name] = _as_float(name, fields[name])
        fields["knobs"] = self.knobs if isinstance(self.knobs, Knobs) else Knobs(self.knobs or {})
        self._check_names()
        self._check_optimizer()
        self._check_optional_fields()

    def __repr__(self) -> str:
        return f"Recipe({', '.join(f'{name}={v!r}' for name, v in self.in_use.items())})"

    def replace(self, **changes: Any) -> "Recipe":
        """A copy with some fields or knobs changed."""
        if changes.get("model", self.model) is not None:
            _refuse_mlp_fields(changes)
        if new_knobs := {name: changes.pop(name) for name in self.knobs if name in changes}:
            changes["knobs"] = Knobs(changes.get("knobs", self.knobs)).replace(new_knobs)
        return Recipe(**vars(self) | changes)

    def with_floats(self, values: dict[str, float]) -> "Recipe":
        """A fast `replace` that skips the checks, for floats that are known to be valid."""
        copy = object.__new__(Recipe)
        knobs = self.knobs.with_floats({n: v for n, v in values.items() if n in self.knobs})
        fields = {name: value for name, value in values.items() if name in FLOAT_FIELDS}
        vars(copy).update(vars(self), **fields, knobs=knobs)
        return copy

    def value_of(self, name: str) -> Any:
        """The value of a field or a knob."""
        return self.knobs[name] if name in self.knobs else getattr(self, name)

    @property
    def grid_keys(self) -> list[str]:
        """The names that a grid may vary: the fields, and each knob."""
        return [*(name for name in FIELDS if name != "knobs"), *self.knobs]

    @property
    def in_use(self) -> dict[str, Any]:
        """The fields and their values, without those that are unused or don't apply."""
        unused = [name for name in _OPTIONAL_FIELDS if not getattr(self, name)]
        unused += MLP_FIELDS if self.model else ()
        return {name: getattr(self, name) for name in FIELDS if name not in unused}

    @property
    def functions(self) -> list[Callable[..., Any]]:
        """The user's functions that can read knobs."""
        values = [self.initializer, self.optimizer, self.schedule, self.penalty]
        values += [self.model.init, self.model.apply] if self.model else []
        values += [self.loss.value, self.loss.gradient] if isinstance(self.loss, Loss) else []
        return [value for value in values if callable(value)]

    def _check_optional_fields(self) -> None:
        if not isinstance(self.model, Model | None):
            raise TypeError(
                f"model must be a jaxnet.Model(init, apply), not {type_name(self.model)}"
            )
        if self.model:
            now = vars(self)
            _refuse_mlp_fields(
                name
                for name in MLP_FIELDS
                if is_traced(now[name]) or now[name] != getattr(Recipe, name)
            )
        if not (self.penalty is None or callable(self.penalty)):
            raise TypeError(f"penalty must be a function of the network, not {self.penalty!r}")
        for name in self.knobs:
            if name in FIELDS or name == "key":
                owner = "a model's random key" if name == "key" else "the recipe's field"
                raise ValueError(f"the knob {name!r} would shadow {owner}: give it another name")

    def _check_names(self) -> None:
        get_hidden_activation(self.activation)
        get_loss(self.loss, self.output)
        check_name("dtype", self.dtype, ("float32", "float64"))
        if self.initializer is not None:
            check_initializer(self.initializer)
        if not callable(self.schedule):
            check_name("schedule", self.schedule, SCHEDULES)

    def _check_optimizer(self) -> None:
        if isinstance(self.optimizer, optax.GradientTransformation):
            raise TypeError(
                "optimizer must be a function of the learning rate: optax.lion, not optax.lion(0.1)"
            )
        if not callable(self.optimizer) and self.optimizer not in ("adam", "sgd"):
            raise ValueError(
                f"unknown optimizer {self.optimizer!r}; choose from adam, sgd, or give a function "
                "such as optax.lion"
            )
        check_range(momentum=self.momentum, below=1)
        if not is_traced(self.clip_norm) and self.clip_norm == 0:
            raise ValueError("a clip_norm of 0 would stop all learning; None turns clipping off")
        for name, owner in (("momentum", "sgd"), ("weight_decay", "adam")):
            value = getattr(self, name)
            if self.optimizer != owner and (is_traced(value) or value != 0):
                raise ValueError(
                    f"{name} belongs to optimizer={owner!r}, and this optimizer would ignore it"
                )


FIELDS = tuple(field.name for field in dataclasses.fields(Recipe))


def stack(recipes: Sequence[Recipe], like: Recipe | None = None) -> Recipe:
    """Merge recipes that differ only in floats into one recipe whose floats are arrays."""
    stacked: Recipe = stack_floats(recipes, like or recipes[0], recipes[0].dtype)
    return stacked


def _refuse_mlp_fields(names: Iterable[str]) -> None:
    for name in names:
        if name in MLP_FIELDS:
            raise ValueError(
                f"{name} describes the built-in MLP, and this recipe has a model of its own: "
                "leave it out, or make a knob of another name that your model reads"
            )


def _as_float(name: str, value: Any) -> Any:
    is_scalar_array = isinstance(value, jax.Array | np.ndarray) and value.ndim == 0
    if isinstance(value, bool) or not (isinstance(value, numbers.Real) or is_scalar_array):
        raise TypeError(f"{name} must be one number, not {value!r}")
    check_range(**{name: value})
    return value if is_traced(value) else float(value)
