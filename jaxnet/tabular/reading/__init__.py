"""Tables as people save them, read into typed columns."""

from jaxnet.tabular.reading.conventions import Conventions
from jaxnet.tabular.reading.labels import find_column, label_key, label_text
from jaxnet.tabular.reading.options import DateOrder, Kind, ReadOptions
from jaxnet.tabular.reading.table import Table, read_frame, read_table

__all__ = [
    "Conventions",
    "DateOrder",
    "Kind",
    "ReadOptions",
    "Table",
    "find_column",
    "label_key",
    "label_text",
    "read_frame",
    "read_table",
]
