import numpy as np
import pytest

from tolman.core.errors import TolmanError
from tolman.data.formulas import Formula
from tolman.data.sources import read_table

TABLE = read_table({"x": [1, 2, None], "Unit Price": [3.0, 4.0, 5.0], "act": ["keep", "fix", "fix"]})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("unit price", [3, 4, 5]),
        ("10.5*x - unit_price/2", [9, 19, np.nan]),
        ("-`Unit Price` ** 2", [-9, -16, -25]),
        ("x - Unit Price", [-2, -2, np.nan]),
        ("2*unit price", [6, 8, 10]),
        ("7 * (act == 'fix')", [0, 7, 7]),
        ("(x > 1) + max(x, 1.5, 0)", [1.5, 3, np.nan]),
        ("-1", [-1, -1, -1]),
    ],
)
def test_formulas(text, expected):
    np.testing.assert_array_equal(Formula(text, TABLE).values(TABLE, missing=True), expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Revenue (eur) - Offer cost (€)", [9, 18]),
        ("revenue - offer cost - Offer cost share", [8.5, 17.5]),
        ("Renewed?", [1, 0]),
        ("Renewed? * Revenue", [10, 0]),
        ("kind == 'Offer cost'", [0, 1]),
    ],
)
def test_names_are_typed_as_the_header_has_them(text, expected):
    columns = {"Revenue (eur)": [10, 20], "Offer cost (€)": [1, 2], "Offer cost share": [0.5, 0.5]}
    table = read_table(columns | {"Renewed?": ["Yes", "no"], "kind": ["other", "Offer cost"]})
    assert Formula(text, table).values(table).tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x.real", "cannot contain"),
        ("print(x)", "cannot contain"),
        ("x +", "nor a formula.*columns are x, Unit Price"),
        ("2 * y", "no column"),
        ("act == 'mend'", "'mend'"),
        ("1 / (x - 2)", "row 1.*inf"),
    ],
)
def test_what_is_not_arithmetic_is_refused(text, message):
    with pytest.raises(TolmanError, match=message):
        Formula(text, TABLE).values(TABLE, missing=True)


@pytest.mark.parametrize("answers", [["Yes", "no", "NaN"], ["Y", "N", "n/a"], ["on", "0", "-"]])
def test_yes_and_no_are_numbers_beside_a_missing_answer(answers):
    np.testing.assert_array_equal(read_table({"renewed": answers}).numbers("renewed", missing=True), [1, 0, np.nan])


@pytest.mark.parametrize("other", ["21", "1/2"])
def test_off_among_set_points_is_not_taken_for_zero(other):
    table = read_table({"set point": [other, "off"]})
    with pytest.raises(TolmanError, match="'off', which is not a number"):
        Formula("set point", table).values(table)
