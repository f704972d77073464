"""Reads columns of text as numbers, yes-or-no values and times, in the ways that people write them."""

import functools
import statistics
from collections.abc import Iterable

import polars as pl

PLAIN_INTEGER = r"^(0|-?[1-9][0-9]{0,17})$"
MISSING = r"(?i)^\s*(|na|n/a|#n/a|nan|null|none|-|–|—|\?|\.)\s*$"
SEVERAL_VALUES = "is not a single value. Give each coordinate a column, such as obs_0, obs_1"

_SAMPLE = 100
_VECTOR = r"^\s*(array|tensor)?\(?\[|^\s*\(.*\d, "  # a list, an array or a tuple, as Python prints it
_COORDINATES = r"\d\.\d[\de+-]*\)?[\s,;|]+(np\.float\d+\()?[-+]?\d"  # a fraction, and then another number
_RANGE = r"^(\[[^()]*\)|\([^\[\]]*\])$"
_GROUPED = r"^[-+]?[1-9]\d{{0,2}}([{0}]\d{{3}})+([{1}]\d*)?$"
_EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"  # 1.234 or 1,234: the mark may be decimal, or between thousands
_DURATION = r"^(?:(\d+) days?,? )?(\d+):(\d\d):(\d\d(?:\.\d+)?)$"
_TRUTH_VALUES = dict.fromkeys(("true", "yes", "y", "on"), 1.0) | dict.fromkeys(("false", "no", "n", "off"), 0.0)
_YES_NO = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0", ""), False
)
_DAYS = (
    *(mark.join(order) for order in (("%Y", "%m", "%d"), ("%d", "%m", "%Y"), ("%d", "%m", "%y")) for mark in "-/."),
    *(mark.join(("%m", "%d", year)) for year in ("%Y", "%y") for mark in "-/"),
    *("%d %B %Y", "%d-%B-%Y", "%d-%B-%y", "%B %d, %Y", "%B %d %Y"),
)
_CLOCKS = ("", " %H:%M:%S%.f", " %H:%M", " %H:%M:%S%.f%#z", " %H:%M%#z", " %I:%M:%S %p", " %I:%M %p")


class Unreadable(Exception):
    """A cell, by its position, and what is wrong with it."""

    def __init__(self, position: int, cause: str) -> None:
        self.position, self.cause = position, cause


def require(good: pl.Series, cause: str) -> None:
    if not good.all():
        raise Unreadable((~good).arg_true()[0], cause)


def decimal_marks(columns: Iterable[pl.Series]) -> set[str]:
    """The decimal marks that these cells prove. 1,5 and 1.234,5 prove a comma, and 1,234 proves nothing."""
    marks = set()
    for cells in columns:
        telling = cells.filter(~cells.str.contains(_EITHER))
        for mark, other in (".,", ",."):
            proof = rf"^[-+]?\d*[{mark}]\d+([eE][-+]?\d+)?%?$|{_GROUPED.format(other, mark)}"
            marks |= {mark} if telling.str.contains(proof).any() else set()
    return marks


def has_three_decimals(cells: pl.Series) -> bool:
    """Whether cells such as 1.234 are decimals. If the point marked thousands, all would tend to end in 0."""
    return cells.str.contains(r"^-?\d+\.\d{3}$").all() and not cells.str.ends_with("0").all()


def are_vectors(cells: pl.Series) -> pl.Series:
    """Whether each text holds several measurements. A range, such as [0.5, 1.5), does not."""
    return cells.str.contains(_COORDINATES) & ~cells.str.contains(_RANGE)


def numbers(cells: pl.Series, usual_marks: set[str]) -> pl.Series:
    """Floats, null where a value is missing. Durations are seconds. `usual_marks` are the file's decimal marks."""
    if cells.dtype == pl.Duration:
        return cells.dt.total_seconds(fractional=True)
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        return cells.cast(pl.Float64)
    cells = cells.cast(pl.String)
    plain = cells.cast(pl.Float64, strict=False)
    if plain.null_count() == cells.null_count() and ("," not in usual_marks or not cells.str.contains(_EITHER).any()):
        return plain
    text = cells.str.normalize("NFKC").str.replace_all(r"[\s$€£¥]|^'", "").str.replace_all("[−–]", "-")
    text = text.str.replace(r"^\((.+)\)$|^([\d.,]+)-$", "-$1$2").str.replace_all(r"(\d)['’](\d{3})", "$1$2")
    digits = _with_point(text.str.strip_suffix("%"), usual_marks)
    values = (digits + text.str.ends_with("%").replace_strict({True: "e-2", False: ""})).cast(pl.Float64, strict=False)
    above, below = digits.str.extract_groups(r"^([-+]?\d+)/(\d+)$").struct.unnest().cast(pl.Float64)
    values = values.fill_null(above / below)
    if values.drop_nans().is_in([0.0, 1.0]).all():  # among other numbers, "off" need not mean 0
        values = values.fill_null(text.str.to_lowercase().replace_strict(_TRUTH_VALUES, default=None))
    require(values.is_not_null() | ~cells.str.contains(_VECTOR), SEVERAL_VALUES)
    require(values.is_not_null() | cells.str.contains(MISSING), "is not a number")
    return values


def _with_point(text: pl.Series, usual_marks: set[str]) -> pl.Series:
    """The numbers with a decimal point, and with nothing between thousands."""
    marks = decimal_marks([text]) or usual_marks
    if len(marks) != 1:
        require(~text.str.contains(r"^[-+]?\d*,\d+$"), "may have a decimal comma or a thousands comma: use neither")
    if len(marks) > 1:
        require(~text.str.contains(_EITHER), "may have a decimal point or a thousands point: write it as 1.2 or 1200")
    mark, other = ",." if marks == {","} else ".,"
    grouped = text.str.contains(_GROUPED.format(other, mark)).fill_null(False)
    return text.str.replace_all(other, "", literal=True).zip_with(grouped, text).str.replace(mark, ".", literal=True)


def flags(cells: pl.Series) -> pl.Series:
    """True or false. An empty cell is false."""
    if cells.dtype == pl.Boolean:
        return cells.fill_null(False)
    if cells.dtype.is_numeric():
        require((cells == 0) | (cells == 1), "is neither 0 nor 1")
        return (cells == 1).fill_null(False)
    if cells.dtype.is_temporal():
        require(cells.is_null(), "is neither true nor false")
    spellings = cells.drop_nulls().unique()
    words = spellings.cast(pl.String).str.strip_chars().str.to_lowercase()
    meanings = words.replace_strict(_YES_NO, default=None, return_dtype=pl.Boolean)
    if meanings.has_nulls():
        require(~cells.is_in(spellings.filter(meanings.is_null()).implode()), "is neither true nor false")
    return cells.is_in(spellings.filter(meanings).implode()).fill_null(False)


def times(cells: pl.Series, usual_marks: set[str]) -> pl.Series:
    """Numbers in the order of time: seconds, for dates, times of day and durations. Null where a value is missing."""
    if cells.dtype == pl.Date or cells.dtype == pl.Datetime:
        return cells.dt.epoch("us") / 1e6
    if cells.dtype == pl.Time:
        return cells.to_physical() / 1e9
    if cells.dtype.is_decimal() or cells.dtype == pl.Duration:
        return numbers(cells, usual_marks)
    if cells.dtype.is_numeric():
        return cells
    spellings = (cells := cells.cast(pl.String)).drop_nulls().unique(maintain_order=True)
    text = spellings.str.strip_chars()
    spellings, text = (column.filter(~text.str.contains(MISSING)) for column in (spellings, text))
    typical = _typical(pl.concat([cells.head(_SAMPLE).str.strip_chars(), text.head(_SAMPLE)]))
    if typical.str.contains(r"^[-+]?\d*[.,]?\d*([eE][-+]?\d+)?$").any() or typical.is_empty():
        return numbers(cells, usual_marks)
    place = cells.cast(pl.Enum(spellings), strict=False).to_physical()
    readings = _durations(text) or _dates(text, typical) or [_periods(text, typical)]
    first, *others = sorted(readings, key=pl.Series.null_count)
    expected = "a date or a number like the others" if first.count() else "a time like 1.5, 00:00:01.5 or 2024-01-31"
    require(first.is_not_null().gather(place), f"is not {expected}")
    for other in others:
        if not other.has_nulls() and not other.rank("dense").equals(first.rank("dense")):
            require((first == other).gather(place), "may have the day or the month first. Write dates as 2024-01-31")
    return first.gather(place)


def _typical(text: pl.Series) -> pl.Series:
    """A few cells of the commonest shape. They say what the column holds, so that an odd cell is the one blamed."""
    text = text.filter(~text.str.contains(MISSING))
    shapes = text.str.replace_all(r"[-+]?\d+([.,]\d+)?", "0").str.replace_all(r"\p{L}+", "a")
    return text.filter(shapes == statistics.mode(shapes)).head(3) if len(text) else text


def _durations(text: pl.Series) -> list[pl.Series]:
    """The seconds, if every cell is like `25:00:00` or pandas' `1 days 01:00:00`."""
    if not text.str.contains(_DURATION).all():
        return []
    days, hours, minutes, seconds = text.str.extract_groups(_DURATION).struct.unnest().cast(pl.Float64)
    return [((days.fill_null(0) * 24 + hours) * 60 + minutes) * 60 + seconds]


def _dates(text: pl.Series, typical: pl.Series) -> list[pl.Series]:
    """The seconds under each format that fits a typical cell."""

    def tidied(cells: pl.Series) -> pl.Series:
        cells = cells.str.replace(r"(\d)T(\d)", "$1 $2").str.replace(r" ?UTC$", "Z")
        return cells.str.replace(r"^(\d\d?:)", "2000-01-01 $1").str.replace(r"^(\p{L}+ \d{4})$", "1 $1")

    def read(cells: pl.Series, day: str) -> pl.Series:
        def also(found: pl.Series, clock: str) -> pl.Series:
            if not found.has_nulls():
                return found
            return found.fill_null(cells.str.to_datetime(day + clock, strict=False, time_zone="UTC").dt.epoch("us"))

        moments = functools.reduce(also, _CLOCKS, cells.clear(len(cells)).cast(pl.Int64)) / 1e6
        return moments.set((moments < -3e10).fill_null(False), None)  # a year of two digits, taken for one of four

    text, typical = tidied(text), tidied(typical)
    return [read(text, day) for day in _DAYS if read(typical, day).count()]


def _periods(text: pl.Series, typical: pl.Series) -> pl.Series:
    """Times such as `week 5`, `2024-03` and `2024 Q1`."""
    parts = text.str.extract_groups(r"^\D*(?:(\d{4})\D+)?(\d+)\D*$").struct.unnest().cast(pl.Int64, strict=False)
    year, period = parts.get_columns()
    alike = text.str.replace_all(r"\d+", "0") == statistics.mode(typical.str.replace_all(r"\d+", "0"))
    return (year.fill_null(0) * (period.max() or 1) + period).set(~alike, None)
