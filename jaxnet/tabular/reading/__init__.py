"""Table files as people save them, read into typed columns."""

from jaxnet.tabular.reading.labels import find_column, label_key
from jaxnet.tabular.reading.options import DateOrder, Kind, ReadOptions
from jaxnet.tabular.reading.table import Table, read_table

__all__ = ["DateOrder", "Kind", "ReadOptions", "Table", "find_column", "label_key", "read_table"]
