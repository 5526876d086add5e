import pytest

GENOTYPES = ["Aa"] * 14 + ["AA"] * 7 + ["aa"] * 9
REGIONS = ["EU", "NA", "APAC"] * 5


def test_common_spellings_stay_apart_and_slips_beside_them_merge(read_cells, read_column):
    cells = [*GENOTYPES, "aa ", *["Wild"] * 30, "wild", "WILD", "wild"]
    assert read_column(cells) == [*GENOTYPES, "aa", *["Wild"] * 33]
    assert "'Aa', 'aa', 'AA' stay apart" in read_cells(cells).notes[0]


def test_a_rare_genotype_is_no_slip_where_case_matters(read_column):
    cells = ["AA"] * 80 + ["Aa"] * 18 + ["aa"] * 2
    assert read_column(cells) == cells


def test_a_target_with_common_spellings_asks(read_column):
    with pytest.raises(ValueError, match=r"'aa' .* 'Aa'.*--spellings apart.*--spellings merge"):
        read_column(GENOTYPES, target=" X")
    assert read_column(GENOTYPES, target="x", spellings="apart") == GENOTYPES
    assert read_column(GENOTYPES, target="x", spellings="merge") == ["Aa"] * 30
    assert read_column(["yes"] * 30 + ["Yes"], target="x") == ["yes"] * 31


def test_new_rows_take_a_known_spelling_where_only_one_can_be_meant(read_cells, read_column):
    training = read_cells([*GENOTYPES, *["Wild", "1", "02134", "1.1"] * 2])
    new = ["aa", "AA", "aA", "WILD", "1.0", "2134", "1.10"]
    assert read_column(new, after=training) == ["aa", "AA", "aA", "Wild", "1", "02134", "1.10"]


def test_na_among_codes_like_it_is_a_label_also_in_new_rows(read_cells, read_column):
    assert read_column(REGIONS) == REGIONS
    assert read_column(["NA", "n/a"], after=read_cells(REGIONS)) == ["NA", None]
    assert read_column(["NA"], after=read_cells(["oak", "ash"] * 2)) == [None]


def test_na_is_missing_where_other_columns_use_it_so(read):
    assert read("state,x\nNY,1\nNA,NA\nCA,3\n").frame["state"].isna().sum() == 1


@pytest.mark.parametrize("cells", [REGIONS, ["Europe", "NA", "Asia"] * 5])
def test_a_target_asks_about_na(read_column, cells):
    with pytest.raises(ValueError, match=r"line 3: 'NA'.*5 rows.*--not-missing NA.*--missing NA"):
        read_column(cells, target="x")
    assert read_column(cells, target="x", not_missing=("NA",)) == cells
    assert read_column(cells, target="x", missing=("NA",)).count(None) == 5


def test_listed_spellings_are_missing_too_and_are_remembered(read_cells, read_column):
    training = read_cells(["oak", "?", "tbd"], missing=("tbd",))
    assert training.frame["x"].isna().tolist() == [False, True, True]
    assert read_column(["tbd", "?"], after=training) == [None, None]
    assert read_column([1, "tbd", 0, "0.0"], missing=("tbd", "0")) == [1, None, None, None]
