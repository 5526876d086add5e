"""A plot of cross-validated predictions against the true values."""

import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font
from sklearn.metrics import confusion_matrix

from jaxnet.analysis.page import Picture
from jaxnet.tabular.ensemble.fitting import HeldOut

_MOST_LABELLED = 20


def predictions_against_truth(held_out: HeldOut, labels: list[str]) -> Picture:
    figure = Figure(figsize=(6.4, 5.4), layout="constrained")
    axes, how = figure.subplots(), "each row predicted by a member that never saw it"
    how += f", as for {title}" if (title := held_out.cv.title) else ""
    if not labels:
        true = held_out.cv.test.y
        axes.scatter(true, held_out.outputs[:, 0], s=12, alpha=0.5, linewidths=0)
        axes.axline((true.mean(), true.mean()), slope=1, color="0.3", linewidth=1)
        axes.set(xlabel="true", ylabel="predicted")
        return Picture(figure, f"Predicted against true values, {how}.")
    caption = f"Confusion matrix, {how}. Shades are shares of the true class."
    font = get_font(findfont("DejaVu Sans"))
    if not all(font.get_char_index(ord(letter)) for letter in "".join(labels)):
        # The browser has fonts for scripts that matplotlib lacks.
        caption += "".join(f" {place} is {label}." for place, label in enumerate(labels, 1))
        labels = [str(place + 1) for place in range(len(labels))]
    _confusion(axes, held_out, labels)
    return Picture(figure, caption)


def _confusion(axes: Axes, held_out: HeldOut, labels: list[str]) -> None:
    true, places = held_out.cv.test.y, np.arange(len(labels))
    counts = confusion_matrix(true, held_out.outputs.argmax(axis=1), labels=places)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set(xlabel="predicted", ylabel="true")
    named = places[:: -(-len(labels) // _MOST_LABELLED)]
    names = [textwrap.fill(labels[i], 20, max_lines=2, placeholder="...") for i in named]
    # A label such as "$5 to $10" is not mathematics.
    axes.set_xticks(named, names, parse_math=False, rotation=45, ha="right")
    axes.set_yticks(named, names, parse_math=False)
    if len(labels) <= _MOST_LABELLED:
        for row, column in np.argwhere(counts):
            color = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=color)
