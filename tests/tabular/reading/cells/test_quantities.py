import pytest


@pytest.mark.parametrize(
    ("name", "training", "cell", "value"),
    [
        ("mass", ["4 kg", "6 kg"], "5 KG", 5),
        ("mass", ["4 kg", "6 kg"], "5", 5),
        ("mass (lbs)", [4, 6], "5 lb", 5),
        ("mass_g", [4, 6], "5 g", 5),
        ("dose_mg_per_L", [4, 6], "5 mg/L", 5),
        ("weight (dry)", [4, 6], "5 g", 5),
        ("share_pct", [0.5, 6], "5%", 5),
        ("price (USD)", [4, 6], "$5", 5),
        ("temp (C)", [4, 6], "5 °C", 5),
        ("dose [µg/L]", [4, 6], "5 ug/L", 5),
        ("humidity (%)", [10, 90], "80%", 80),
        ("humidity", [10, 90], "80%", 80),
        ("humidity", [0.1, 0.9], "80%", 0.8),
        ("humidity", ["10%", "90%"], "80%", 0.8),
        ("humidity", ["10%", "90%"], "0.8", 0.8),
        ("humidity (%)", ["10%", "90"], "80", 80),
        ("interest, %", ["0.1%", "0.9%"], "0.5%", 0.5),
    ],
)
def test_new_rows_come_in_the_unit_of_training(
    read_cells, read_column, name, training, cell, value
):
    assert read_column([cell], name, after=read_cells(training, name)) == [value]


@pytest.mark.parametrize(
    ("name", "training", "cell", "message"),
    [
        ("mass", ["4 g"], "5 kg", "convert"),
        ("mass (g)", [4], "5 kg", "convert"),
        *[(name, [4], "5 kg", "in 'g'") for name in ("mass_g", "mass, g", "mass/g", "mass in g")],
        ("dose_mg_L", [4], "5 mg/dL", "in 'mg/L'"),
        ("price", ["€4"], "$5", "convert"),
        ("price (EUR)", [4], "$5", "convert"),
        ("temp (°C)", [4], "68°F", "convert"),
        ("temp °C", [4], "293 K", "convert"),
        ("power", ["4 mW"], "5 MW", "convert"),
        ("depth (m)", [4], "5 ms", "convert"),
        ("speed (km/h)", [4], "5 m/s", "convert"),
        ("size", ["4 Mb"], "5 MB", "convert"),
        ("humidity", ["10%", "90%"], "80", "no % sign"),
        ("humidity (%)", [0.1, 0.9], "80%", "percentage or a fraction"),
        ("start", ["8:30", "9:15"], "0.4", "not a time"),
    ],
)
def test_another_unit_is_refused(read_cells, name, training, cell, message):
    with pytest.raises(ValueError, match=f"line 2: .*{message}"):
        read_cells([cell], name, after=read_cells(training, name))


def test_limits_ask_and_then_keep_the_column(read_cells, read_column):
    cells = [*range(1, 13), "<0.5", "< 0.4", "≤0.2", ">50", "<0.6", "<0.8", "<1"]
    with pytest.raises(ValueError, match=r"line 14: '<0.5'.*--censored half"):
        read_column(cells)
    assert read_column(cells, censored="half")[11:16] == [12, 0.25, 0.2, 0.1, 50]
    assert read_column(cells, censored="limit")[11:16] == [12, 0.5, 0.4, 0.2, 50]
    assert read_column(["<3"], after=read_cells(cells, censored="half")) == [1.5]


def test_bands_are_labels(read_column):
    cells = ["<18", "18-65", ">65"] * 4
    assert read_column(cells) == read_column(cells, censored="half") == cells


@pytest.mark.parametrize("four", ["\uff14", "\u0664", "\u096a", "\uff14\uff0e\uff10"])
def test_digits_of_any_script(read_column, four):
    assert read_column([four, 12]) == [4, 12]


@pytest.mark.parametrize(
    ("cells", "hours"),
    [
        (["20:24", "6h30", "00:00"], [20.4, 6.5, 0]),
        (["8:24 PM", "12:30 am", "12:00:00 p.m."], [20.4, 0.5, 12]),
        (["36:15:00", "-0:30:00", "2 days 03:00:00", "1 day, 0:00:36"], [36.25, -0.5, 51, 24.01]),
        (["1h 30m", "45 min", "2h", "PT1H15M"], [1.5, 0.75, 2, 1.25]),
        (["30 min", "2 h", "36 s"], [0.5, 2, 0.01]),
        (["1:03:00", "57:00", "45:00"], [1.05, 0.95, 0.75]),
        (["13:03:00", "9:30", "18:00:00"], [13.05, 9.5, 18]),
    ],
)
def test_times_are_hours(read_column, cells, hours):
    assert read_column(cells) == pytest.approx(hours)


def test_new_times_are_on_the_scale_of_training(read_cells, read_column):
    assert read_column(["1:02:30"], after=read_cells(["35:30", "58:00"])) == pytest.approx([62.5])
    assert read_column(["9:30:00"], after=read_cells(["0:30", "23:00"])) == pytest.approx([9.5])
    assert read_column(["45:00"], after=read_cells(["0:50:00", "2:00:00"])) == [0.75]


@pytest.mark.parametrize(
    "cells", [["2.068", "1,915", "950.125"], ["2.5", "1,915", "3"], ["2,5", "1.915", "3"]], ids=str
)
def test_a_stray_mark_among_decimals_is_asked_about(read, cells):
    decimal = cells[0][1]
    text = "x\ty\n" + "".join(f"{cell}\t1{decimal}5\n" for cell in cells)
    with pytest.raises(ValueError, match=f"line 3: '{cells[1]}' in column 'x' may have thousands"):
        read(text)
    assert read(text, decimal=decimal).frame["x"][1] == 1915


def test_thousands_that_fit_in_are_not(read_column):
    assert read_column(["870.5", "1,915", "3"]) == [870.5, 1915, 3]


def test_one_number_that_is_spelt_two_ways_is_a_sign_of_codes(read_cells, read_column):
    assert read_column(["1E2", "10E1", "2E3"]) == ["1E2", "10E1", "2E3"]
    assert read_column(["1E2", "1e2", "2E3"]) == [100, 100, 2000]
    (note,) = read_cells(["1.1", "1.2", "1.10"] * 3).notes
    assert "'1.1', '1.10' are read as one number; --text-columns x" in note


def test_the_way_out_that_loses_nothing_comes_first(read_cells):
    with pytest.raises(
        ValueError, match=r"number; pass --text-columns x .*--missing.*--skip-lines"
    ):
        read_cells([*"1234" * 5, "1OT"])
