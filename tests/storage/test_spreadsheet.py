import pandas as pd

from jaxnet.storage.spreadsheet import to_csv, write_csv


def test_formulas_stay_text_and_numbers_stay_numbers():
    table = pd.DataFrame({"=name": ["=1+1", " @SUM(A1)", "-2+3", "-1", "a-b"], "n": -1.5})
    assert to_csv(table).splitlines() == [
        "'=name,n",
        "'=1+1,-1.5",
        "' @SUM(A1),-1.5",
        "'-2+3,-1.5",
        "-1,-1.5",
        "a-b,-1.5",
    ]


def test_line_breaks_in_cells_and_names_read_back(tmp_path):
    table = pd.DataFrame({"da\rta": ["a\rb", 'c"\r\n"d', "e\nf", "g\r"], "n": range(4)})
    write_csv(tmp_path / "runs.csv", table)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "runs.csv"), table)
    assert (tmp_path / "runs.csv").read_bytes().endswith(b'2\n"g\r",3\n')
