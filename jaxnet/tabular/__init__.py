"""People's tables: reading, encoding, ensembles and intervals."""

from importlib.util import find_spec

import pandas as pd

_PACKAGES = ("sklearn", "pyarrow", "python_calamine", "charset_normalizer")

# The core gets by with an older pandas, in which text has no dtype of its own.
if not all(map(find_spec, _PACKAGES)) or pd.__version__.startswith("2."):
    raise ModuleNotFoundError(
        "tables need the tabular extra: run pip install '.[tabular]' in jaxnet's folder, "
        "or pip install 'jaxnet[tabular] @ SOURCE' with the git URL or wheel that it came from"
    )
