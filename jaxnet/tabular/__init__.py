"""Models of tables. The rest of jaxnet uses only `reading` and the names in `__init__.pyi`."""

from importlib.util import find_spec

import lazy_loader
import pandas as pd

_PACKAGES = ("sklearn", "pyarrow", "python_calamine", "charset_normalizer")

# The core gets by with an older pandas, in which text has no dtype of its own.
if not all(map(find_spec, _PACKAGES)) or pd.__version__.startswith("2."):
    raise ModuleNotFoundError(
        "tables need the tabular extra: run pip install '.[tabular]' in jaxnet's folder, "
        "or pip install 'jaxnet[tabular] @ SOURCE' with the git URL or wheel that it came from"
    )

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
