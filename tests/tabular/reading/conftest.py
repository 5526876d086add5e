import pytest

from jaxnet.tabular.reading import ReadOptions, read_table


@pytest.fixture
def read(tmp_path):
    """Save text or bytes as a file and read it, with keywords as the options."""

    def save_and_read(content, kinds=None, **options):
        path = tmp_path / "table[1].csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, ReadOptions(**options), kinds=kinds)

    return save_and_read


@pytest.fixture
def read_column(read):
    """Read cells as the column `x` of a tab-separated file."""

    def column(cells, **options):
        rows = "".join(f"row{number}\t{cell}\n" for number, cell in enumerate(cells))
        table = read("id\tx\n" + rows, header=True, **options)
        return table.frame["x"].astype(object).where(table.frame["x"].notna(), None).tolist()

    return column
