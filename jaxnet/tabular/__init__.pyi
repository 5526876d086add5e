from .commands import fit_file as fit_file
from .commands import predict_file as predict_file
from .commands import read_for_sweep as read_for_sweep
from .estimators import EnsembleClassifier as EnsembleClassifier
from .estimators import EnsembleRegressor as EnsembleRegressor
from .estimators import TableWarning as TableWarning
from .estimators import from_archive as from_archive
from .features.sweep_inputs import SweepData as SweepData
