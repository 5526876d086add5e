"""The columns of a Parquet file, with the types that it gave them."""

import io

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from jaxnet.tabular.reading.cells.column import as_text
from jaxnet.tabular.reading.cells.context import Context
from jaxnet.tabular.reading.files.layout import unique_names
from jaxnet.tabular.reading.files.limits import LIMITS, check_limit, check_shape
from jaxnet.tabular.reading.labels import quote

PARQUET_SIGNATURE = b"PAR1"


def read_parquet(data: bytes, context: Context) -> pd.DataFrame:
    """Named columns, indexed by row number from 1."""
    try:
        _check_unpacked(data)
        # In nanoseconds, the old timestamps of Spark and Impala would overflow after 2262.
        table = pq.ParquetFile(io.BytesIO(data), coerce_int96_timestamp_unit="us").read()
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"not readable Parquet ({quote(str(error))}); save it again") from error
    # Parquet itself forgets that numbers were categories.
    described = (table.schema.pandas_metadata or {}).get("columns", [])
    categories = {c.get("field_name") for c in described if c.get("pandas_type") == "categorical"}
    names = unique_names(table.column_names, context)
    cells = pd.DataFrame(
        {
            name: _as_series(column, stored in categories)
            for name, stored, column in zip(names, table.column_names, table, strict=True)
            if not name.startswith("__index_level_")  # pandas' own row numbers
        }
    )
    cells.index += 1
    return cells[~cells.index.isin(context.options.skip_lines)]


def _check_unpacked(data: bytes) -> None:
    """Check the limits before reading, as repeated values are stored once and then expand."""
    file = pq.ParquetFile(io.BytesIO(data))
    about = file.metadata
    check_shape(about.num_rows, about.num_columns)
    groups = [about.row_group(index) for index in range(about.num_row_groups)]
    chunks = [[group.column(i) for group in groups] for i in range(about.num_columns)]
    check_limit("cells", sum(chunk.num_values for column in chunks for chunk in column))
    check_limit("bytes unpacked", sum(group.total_byte_size for group in groups))
    size = 0
    for index, column in enumerate(chunks):
        leaf, count = about.schema.column(index), sum(chunk.num_values for chunk in column)
        if leaf.physical_type != "BYTE_ARRAY":
            size += count * max(leaf.length, 8)
        elif any("DELTA" in encoding for chunk in column for encoding in chunk.encodings):
            # Delta encodings can't be read as a dictionary, but no value is longer than its chunk.
            longest = max(chunk.total_uncompressed_size for chunk in column)
            rows = max(1, LIMITS["bytes unpacked"] // max(1, longest))
            for batch in file.iter_batches(rows, columns=[leaf.path]):
                check_limit("bytes unpacked", size := size + batch.nbytes)
        else:
            lean = pq.ParquetFile(io.BytesIO(data), metadata=about, read_dictionary=[index])
            size += sum(_size(part) for c in lean.read([leaf.path]) for part in c.chunks)
        check_limit("bytes unpacked", size)


def _size(array: pa.Array) -> int:
    """An array's size in bytes, with its dictionaries expanded."""
    if pa.types.is_dictionary(array.type):
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if pa.types.is_struct(array.type):
        return sum(map(_size, array.flatten()))
    return _size(array.values) if pa.types.is_nested(array.type) else int(array.nbytes)


def _as_series(column: pa.ChunkedArray, is_category: bool) -> pd.Series:
    kind = column.type
    ends = pc.min_max(column).as_py().values() if pa.types.is_integer(kind) else ()
    is_long = any(abs(end or 0) > 2**53 for end in ends)
    cells: pd.Series
    if pa.types.is_integer(kind) and (is_category or is_long):
        cells = column.cast(pa.string()).to_pandas()
    elif pa.types.is_float32(kind) or pa.types.is_decimal(kind):
        # Casting through text keeps 0.1 from becoming 0.10000000149.
        cells = column.cast(pa.string()).cast(pa.float64()).to_pandas()
    else:
        cells = column.to_pandas(date_as_object=False)
    if is_category or is_long:
        return as_text(cells).astype("category")
    return as_text(cells) if cells.dtype.kind == "b" else cells
