import pandas as pd

from jaxnet.storage.spreadsheet import to_csv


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
