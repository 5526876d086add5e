from .commands.fit import fit_file as fit_file
from .commands.predict import predict_file as predict_file
from .commands.sweep import SweepData as SweepData
from .commands.sweep import read_for_sweep as read_for_sweep
from .estimators import EnsembleClassifier as EnsembleClassifier
from .estimators import EnsembleRegressor as EnsembleRegressor
from .estimators import TableWarning as TableWarning
from .estimators import from_archive as from_archive
