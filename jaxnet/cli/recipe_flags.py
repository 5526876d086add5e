"""From the text of flags to the values of a recipe's fields."""

import ast
from collections.abc import Callable
from typing import Any, NamedTuple

# The optax optimizers that need nothing but a learning rate.
OPTAX_OPTIMIZERS = ("adabelief", "adagrad", "adamax", "lamb", "lion", "nadam", "radam", "rmsprop")
_TRUTHS = {"yes": True, "true": True, "no": False, "false": False}


class Range(NamedTuple):
    """`LOW..HIGH`: a range of integers if both ends are written as integers."""

    low: float
    high: float

    @classmethod
    def of(cls, text: str) -> "Range | None":
        if ".." not in text:
            return None
        low, high = map(parse_knob, text.split("..", 1))
        if not (type(low) in (int, float) and type(high) in (int, float) and low < high):
            raise ValueError(f"a range is LOW..HIGH, such as 1e-4..1, and not {text!r}")
        return cls(low, high)


def optax_optimizers() -> dict[str, Any]:
    import optax

    def named(name: str) -> Callable[[Any], Any]:
        def optimizer(learning_rate: Any) -> Any:
            return getattr(optax, name)(learning_rate)

        optimizer.__name__ = name
        return optimizer

    return {name: named(name) for name in OPTAX_OPTIMIZERS}


def parse(field: str, value: Any, called: str | None = None) -> Any:
    """A field's value, from its text. An error calls the field `called`, or else by its flag."""
    if field not in _PARSERS or not isinstance(value, str):
        return value
    parser, expected = _PARSERS[field]
    try:
        return parser(value.strip().lower())
    except (ValueError, KeyError):
        called = called or f"--{field.replace('_', '-')}"
        raise ValueError(f"{called} takes {expected}, not {value!r}") from None


def parse_knob(text: str) -> Any:
    """A number, a bool, none, or a tuple as Python writes them. Anything else is text.

    >>> [parse_knob(text) for text in ("3", "1e-3", "16,16", "true", "none", "relu", "'3'")]
    [3, 0.001, (16, 16), True, None, 'relu', '3']
    """
    words = {"true": True, "false": False, "none": None, "inf": float("inf")}
    try:
        return words[text.lower()] if text.lower() in words else ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def _widths(text: str) -> tuple[int, ...]:
    if text in ("", "0", "none"):
        return ()
    return tuple(int(width) for width in text.strip("(,)").split(","))


_PARSERS: dict[str, tuple[Callable[[str], Any], str]] = {
    **dict.fromkeys(
        ("init_scale", "learning_rate", "momentum", "weight_decay"), (float, "a number")
    ),
    **dict.fromkeys(("epochs", "fold", "seed"), (int, "a whole number")),
    "hidden": (_widths, "widths such as 8 or 16,16, or none"),
    "batch_size": (lambda text: None if text in ("all", "none") else int(text), "a count or all"),
    "clip_norm": (lambda text: None if text == "none" else float(text), "a number or none"),
    **dict.fromkeys(("shuffle", "solved"), (_TRUTHS.__getitem__, "yes or no")),
    "optimizer": (
        lambda text: text if text in ("adam", "sgd") else optax_optimizers()[text],
        ", ".join(("adam", "sgd", *OPTAX_OPTIMIZERS)),
    ),
}
