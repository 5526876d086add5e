"""Tables as people save them, read into typed columns."""

from jaxnet.tabular.reading.labels import find_column
from jaxnet.tabular.reading.options import Kind, ReadOptions
from jaxnet.tabular.reading.table import Table, read_frame, read_table

__all__ = ["Kind", "ReadOptions", "Table", "find_column", "read_frame", "read_table"]
