"""Ensembles of networks as scikit-learn estimators. They need the extra `tabular`."""

from jaxnet.tabular import EnsembleClassifier, EnsembleRegressor, TableWarning, from_archive

__all__ = ["EnsembleClassifier", "EnsembleRegressor", "TableWarning", "from_archive"]
