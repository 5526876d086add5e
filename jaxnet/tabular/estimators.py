"""Table models as scikit-learn estimators, which users import from `jaxnet.estimators`."""

import dataclasses
import warnings
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Shaped
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from jaxnet.network.examples import as_weights
from jaxnet.storage.archive import Archive
from jaxnet.tabular.ensemble.fitting import Fit, fit_table
from jaxnet.tabular.ensemble.saving import decode
from jaxnet.tabular.ensemble.settings import FEWEST_FOLDS, Settings
from jaxnet.tabular.ensemble.table_model import TableModel
from jaxnet.tabular.ensemble.uncertainty.calibration import Bounds
from jaxnet.tabular.features.schema import Cells, Schema
from jaxnet.tabular.features.splitting.splits import Split
from jaxnet.tabular.features.training_range import RowWarning
from jaxnet.tabular.reading import Table, read_frame
from jaxnet.tabular.reading.labels import condensed, quote


class TableWarning(UserWarning):
    """Something in the data that changes what a score or a prediction means."""


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class _Ensemble(BaseEstimator):  # type: ignore[misc]
    _task: ClassVar[str]
    hidden: tuple[int, ...] | None = None
    folds: int = 10
    steps: int | None = None
    learning_rate: float = 0.02
    random_state: int | np.random.RandomState | None = 0

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        times: Any = None,
        independent_rows: bool = False,
    ) -> Self:
        """Train on an array or DataFrame, which may hold missing values, text and dates.

        Rows of one group stay in one fold. Given `times`, members train only on the past.
        Without either, subjects, near copies and time order are looked for, unless
        `independent_rows`.
        """
        frame, target = _as_frame(X, FEWEST_FOLDS), self._check_target(y)
        check_consistent_length(frame, target, groups, times)
        weights = np.ones(len(frame)) if sample_weight is None else sample_weight
        weights = np.asarray(as_weights(weights, len(frame)), np.float64)
        used = np.flatnonzero(weights)
        table = read_frame(frame)
        if times is not None:
            times = read_frame(pd.DataFrame({"times": times})).frame["times"]
        groups, times = (None if v is None else pd.Series(v).iloc[used] for v in (groups, times))
        # With the target's name, `jaxnet predict` can score a file that has it.
        name = getattr(y, "name", None)
        is_named = isinstance(name, str) and name not in frame
        named = pd.Series(target, name=name) if is_named else None
        schema = Schema.of(table.frame, table.conventions, named)
        folds = {"groups": groups, "times": times, "independent_rows": independent_rows}
        data = table.frame.iloc[used], schema, target[used], self._task, self._settings()
        fit = fit_table(*data, weights=weights[used], **folds)
        for note in (*condensed(table.notes), *_cautions(fit)):
            warnings.warn(note, TableWarning, stacklevel=2)
        self.folds_ = [Split(*map(used.take, split)) for split in fit.held_out[0].cv.splits]
        return self._adopt(dataclasses.replace(fit.model, has_names=_has_names(X)))

    def surprises(self, X: Any) -> list[RowWarning]:
        """The rows with far-out values, later dates, unusual empty cells or new categories."""
        frame = self._read(X).frame
        return self.model_.warnings(self.model_.cells(frame), frame)

    def to_archive(self) -> Archive:
        check_is_fitted(self)
        return self.model_.to_archive()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _settings(self) -> Settings:
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        return Settings(self.hidden, self.folds, self.steps, self.learning_rate, int(seed))

    def _check_target(self, y: Any) -> Shaped[np.ndarray, " rows"]:
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None")
        # Given one of pandas' nullable types, scikit-learn would turn the labels into floats.
        y = np.asarray(y)
        if (missing := np.flatnonzero(pd.isna(y))).size:
            raise ValueError(f"y is missing (NaN) in row {missing[0]}; leave such rows out")
        dtype = None if self._task == "classes" else np.float64
        target = check_array(y, ensure_2d=False, dtype=dtype, input_name="y")
        target = column_or_1d(target, warn=True)
        if self._task == "classes":
            # Numbers and booleans in an object column are labels too.
            is_boxed = target.dtype == object and pd.api.types.infer_dtype(target) != "string"
            target = pd.Series(target).infer_objects().to_numpy() if is_boxed else target
            check_classification_targets(target)
        else:
            read_frame(pd.DataFrame({"y": target}), target="y")  # refuses a code such as -999
        return np.asarray(target)

    def _adopt(self, model: TableModel) -> Self:
        self.model_ = model
        self.cv_score_, self.feature_importances_ = model.cv_score, model.importances
        self.cv_scores_ = {each.title: each.cv_score for each in model.ensembles if each.title}
        self.n_features_in_ = len(model.schema.kinds)
        self.__dict__.pop("feature_names_in_", None)
        if model.has_names:
            self.feature_names_in_ = np.array(model.schema.names, object)
        if model.classes is not None:
            self.classes_ = model.classes
        return self

    def _read(self, X: Any) -> Table:
        check_is_fitted(self)
        model = self.model_
        by_name = model.has_names and isinstance(X, pd.DataFrame)
        frame = _as_frame(X.rename(columns=str) if by_name else X, 1)
        if not (model.has_names and hasattr(X, "columns")):
            if frame.shape[1] != self.n_features_in_:
                raise ValueError(
                    f"X has {frame.shape[1]} features, but {type(self).__name__} is expecting "
                    f"{self.n_features_in_} features as input"
                )
            frame = frame.set_axis(model.schema.names, axis=1)
        return model.schema.read(frame.filter(model.schema.names))

    def _cells(self, X: Any) -> Cells:
        table = self._read(X)
        cells = self.model_.cells(table.frame)
        # An empty cell is the caller's way to say "unknown", and the interval allows for it.
        odd = [s for s in self.model_.warnings(cells, table.frame) if s.kind != "gap"]
        for note in condensed([*table.notes, *map(str, odd)]):
            warnings.warn(note, TableWarning, stacklevel=3)
        return cells


class EnsembleClassifier(ClassifierMixin, _Ensemble):  # type: ignore[misc]
    """Networks trained on the folds of a table, whose probabilities are averaged.

    Args:
        hidden: The hidden layers' widths. By default they suit the number of rows.
        folds: The number of folds, and so of members; at least 3.
        steps: About how many updates a network gets. By default it suits the number of rows.
        learning_rate: The peak of AdamW's schedule.
        random_state: Decides the folds, the starting weights and the batches.

    Attributes:
        cv_score_: Cross-validated accuracy, on rows in neither the training nor the validation set.
        cv_scores_: Where rows depend on each other, the score for each kind of row, by description.
        feature_importances_: For each column, the rise in held-out log loss when it is shuffled.
        folds_: Each fold's `train`, `stop` (validation) and `score` (test) rows. They aren't saved.
    """

    _task = "classes"

    def predict_proba(self, X: Any) -> Float[np.ndarray, "rows classes"]:
        cells = self._cells(X)
        return self.model_.outputs(cells)

    def predict(self, X: Any) -> Shaped[np.ndarray, " rows"]:
        cells = self._cells(X)
        return np.asarray(self.classes_[self.model_.outputs(cells).argmax(axis=1)])


class EnsembleRegressor(RegressorMixin, _Ensemble):  # type: ignore[misc]
    """Networks trained on the folds of a table, whose predictions are averaged.

    Its arguments and attributes are those of `EnsembleClassifier`, with R² for accuracy and
    squared error for log loss.
    """

    _task = "numbers"

    def predict(self, X: Any) -> Float[np.ndarray, " rows"]:
        cells = self._cells(X)
        return self.model_.outputs(cells)[:, 0]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Bounds:
        """The `lower, upper` bounds that hold about `coverage` of new rows' true values."""
        cells = self._cells(X)
        return self.model_.estimate(cells, coverage)[1]


def from_archive(archive: Archive) -> EnsembleClassifier | EnsembleRegressor:
    model: TableModel = decode(TableModel, archive.metadata, archive.arrays)
    parameters = dataclasses.asdict(model.settings)
    kind = EnsembleRegressor if model.classes is None else EnsembleClassifier
    return kind(random_state=parameters.pop("seed"), **parameters)._adopt(model)


def _cautions(fit: Fit) -> list[str]:
    notes = [str(fit.leaks)] if fit.leaks.columns else []
    if found := " ".join(fit.dependence.findings):
        scores = " and ".join(f"{each.score:.3g} for {each.cv.title}" for each in fit.held_out)
        both = f" The score is {scores}." if len(fit.held_out) > 1 else ""
        notes.insert(0, f"{found}{both} independent_rows=True splits the rows at random instead.")
    return notes


def _has_names(X: Any) -> bool:
    """Whether any column name is a string, as scikit-learn asks of feature names."""
    return hasattr(X, "columns") and any(isinstance(name, str) for name in X.columns)


def _as_frame(X: Any, fewest_rows: int) -> pd.DataFrame:
    frame = X
    if not isinstance(X, pd.DataFrame):
        # Among text in a list of rows, NumPy would turn numbers and missing values into text too.
        rows = np.array(X, object) if isinstance(X, list | tuple) else X
        frame = pd.DataFrame(check_array(rows, dtype=None, ensure_all_finite=False, input_name="X"))
        frame = frame.infer_objects()
    if len(frame) < fewest_rows or frame.columns.empty:
        raise ValueError(
            f"X has {len(frame)} sample(s) and {frame.shape[1]} column(s), but needs at least "
            f"{fewest_rows} and 1"
        )
    names = pd.Index([*map(str, X.columns if _has_names(X) else range(1, frame.shape[1] + 1))])
    if names.has_duplicates:
        raise ValueError(f"X has more than one column named {quote(names[names.duplicated()])}")
    return pd.DataFrame(frame.set_axis(names, axis=1))
