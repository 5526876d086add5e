import pytest

from jaxnet.tabular.reading import ReadOptions, read_table


@pytest.fixture
def read(tmp_path):
    """Save text or bytes as a file and read it, with keywords as the options.

    With `after`, a table, it is read as new rows for that one.
    """

    def save_and_read(content, kinds=None, target=None, after=None, **options):
        path = tmp_path / "table[1].csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        kinds = after.kinds if after else kinds
        learnt = after.conventions.fitted_to(after.frame) if after else None
        options = ReadOptions(**options)
        return read_table(path, options, target=target, kinds=kinds, conventions=learnt)

    return save_and_read


@pytest.fixture
def read_cells(read):
    """Read cells as the second column of a tab-separated file."""

    def table(cells, name="x", **options):
        rows = "".join(f"row{number}\t{cell}\n" for number, cell in enumerate(cells))
        return read(f"id\t{name}\n{rows}", header=True, **options)

    return table


@pytest.fixture
def read_column(read_cells):
    """The values that cells are read as, with None for missing ones."""

    def column(cells, name="x", **options):
        values = read_cells(cells, name, **options).frame[name]
        return values.astype(object).where(values.notna(), None).tolist()

    return column
