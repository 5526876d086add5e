"""From the text of flags to the values of a recipe's fields."""

from collections.abc import Callable
from typing import Any

# Those that need nothing but a learning rate.
OPTAX_OPTIMIZERS = ("adabelief", "adagrad", "adamax", "lamb", "lion", "nadam", "radam", "rmsprop")
_TRUTHS = {"yes": True, "true": True, "no": False, "false": False}


def optax_optimizers() -> dict[str, Any]:
    import optax

    def named(name: str) -> Callable[[Any], Any]:
        def optimizer(learning_rate: Any) -> Any:
            return getattr(optax, name)(learning_rate)

        optimizer.__name__ = name
        return optimizer

    return {name: named(name) for name in OPTAX_OPTIMIZERS}


def parse(field: str, value: Any) -> Any:
    """Typer has converted plain numbers already. This reads the fields that have other forms."""
    if field not in _PARSERS:
        return value
    parser, expected = _PARSERS[field]
    try:
        return parser(value.strip().lower())
    except (ValueError, KeyError):
        raise ValueError(f"--{field.replace('_', '-')} takes {expected}, not {value!r}") from None


def _widths(text: str) -> tuple[int, ...]:
    if text in ("", "0", "none"):
        return ()
    return tuple(int(width) for width in text.strip("(,)").split(","))


_PARSERS: dict[str, tuple[Callable[[str], Any], str]] = {
    "hidden": (_widths, "widths such as 8 or 16,16, or none"),
    "batch_size": (lambda text: None if text in ("all", "none") else int(text), "a count or all"),
    "clip_norm": (lambda text: None if text == "none" else float(text), "a number or none"),
    "shuffle": (_TRUTHS.__getitem__, "yes or no"),
    "optimizer": (
        lambda text: text if text in ("adam", "sgd") else optax_optimizers()[text],
        ", ".join(("adam", "sgd", *OPTAX_OPTIMIZERS)),
    ),
}
