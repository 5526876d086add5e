"""People's tables: reading, encoding, ensembles and intervals."""

from importlib.util import find_spec

if not all(map(find_spec, ("sklearn", "pyarrow", "python_calamine", "charset_normalizer"))):
    raise ModuleNotFoundError(
        "tables need the tabular extra: run pip install '.[tabular]' in jaxnet's folder, "
        "or pip install 'jaxnet[tabular] @ SOURCE' with the git URL or wheel that it came from"
    )
