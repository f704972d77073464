"""Numbers the labels in a table's columns. Labels are sorted, so the order of the rows never matters."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from tolman.core.arrays import Array, Bools, Ints
from tolman.core.errors import ProblemError
from tolman.core.export import unescaped
from tolman.core.labels import Listed
from tolman.data.long_text import LONG, distinct_by_hash
from tolman.jit.threads import in_parallel

_PLAIN_NUMBER = r"^(0|-?[1-9][0-9]{0,17})(\.0)?$|^-?(0|[1-9][0-9]{0,14})\.[0-9]*[1-9]$|^-?[1-9](\.[0-9]+)?e-[0-9]{2}$"
_COMMA_NUMBER = r"^\s*(-?(0|[1-9][0-9]{0,14})(,[0-9]*[1-9])?)?\s*$"
_GAP = r"^\s*(NA|N/A|n/a|#N/A|NaN|nan|NULL|null)\s*$"
_NO_BREAK = r"[\u00a0\u202f]"
_EXCEL_ERROR = r"^(#(N/A|NAME\?|DIV/0!|(NULL|NUM|REF|VALUE|SPILL|CALC)!)|Err:5\d\d)$"
_MARKUP = r"\x1b\[[\d;]*m|</?([abipu]|br|em|strong|span|code)>|&nbsp;|^\*\*|\*\*$"  # of a terminal, HTML or Markdown
_TYPED = r"^-?\d|^(?i)(true|false)$"  # may be a number, a date or a truth value
_TOO_WIDE = (pl.UInt64, pl.Int128)


class ErrorCell(ProblemError):
    """A spreadsheet's error where a label should be: in which of the columns, and at what position."""

    def __init__(self, name: str, error: str, column: int, position: int) -> None:
        super().__init__(f"The column {name!r} has {error!r}, which is a spreadsheet's error and not a label.")
        self.column, self.position = column, position


def label_column(
    columns: Sequence[pl.Series], *, gaps: bool = False, decimal_comma: bool = False
) -> tuple[pl.Series, list[Ints]]:
    """The distinct labels of columns that hold the same kind of thing, and each cell's number: -1 if it is empty.

    With `gaps`, NA and the like are empty too, where all the other labels are plain numbers. The first column
    decides how a label is spelt, if the others have it in another type. With `decimal_comma`, 0,5 is a number
    if every label is one.
    """
    own, codes = zip(*in_parallel(_distinct, columns), strict=True)
    if decimal_comma and all(values.cast(pl.String).str.contains(_COMMA_NUMBER).all() for values in own):
        own = tuple(values.cast(pl.String).str.replace(",", ".", literal=True) for values in own)
    if len({values.dtype for values in own}) > 1:
        own = tuple(values.cast(pl.String) for values in own)
    values = pl.concat(own)
    if values.dtype == pl.String:
        numbers = _as_meant(values.set(values.str.contains(_GAP), None)) if gaps else values
        values = numbers if numbers.dtype.is_numeric() and numbers.n_unique() > 2 else _as_meant(values)
    if values.dtype == pl.String and len(errors := values.filter(values.str.contains(_EXCEL_ERROR))):
        found = (column.cast(pl.String).str.contains(errors[0], literal=True).arg_true() for column in columns)
        k, position = next((k, rows[0]) for k, rows in enumerate(found) if len(rows))
        raise ErrorCell(columns[k].name, errors[0], k, position)
    if values.dtype.is_float() and ((values == values.round()) & (values.abs() < 2**53)).all():
        values = values.cast(pl.Int64)
    labels = values.drop_nulls().unique().sort()
    if labels.dtype == pl.String:  # 2 comes before 10, even among words
        labels = labels.to_frame("text").sort(
            pl.col("text").cast(pl.Float64, strict=False), nulls_last=True, maintain_order=True
        )["text"]
        ranks = values.cast(pl.Enum(labels)).to_physical().cast(pl.Int32).fill_null(-1)
    else:
        ranks = values.rank("dense").cast(pl.Int32).fill_null(0) - 1
    renumberings = np.split(ranks.to_numpy(), np.cumsum([len(each) for each in own])[:-1])
    known = np.bincount(renumberings[0] + 1, minlength=len(labels) + 1)[1:] > 0
    if not labels.dtype.is_integer() and labels.filter(~known).cast(pl.String).str.contains(_TYPED).any():
        labels, merged = _merge_equivalents(labels, known, {column.dtype for column in columns})
        renumberings = [_renumbered(each, merged) for each in renumberings]
    return labels, list(map(_renumbered, codes, renumberings))


def _merge_equivalents(labels: pl.Series, known: Bools, types: set[pl.DataType]) -> tuple[pl.Series, Ints]:
    """The labels that remain, and each old one's new number.

    A label that is not `known` becomes the known one that differs only by its type or by a float's last bits.
    """
    keys = _canonical(labels, types)
    frame = keys.to_frame("key").with_row_index().with_columns(known=known)
    twin = pl.col("index").filter("known").first().over("key")
    has_one_twin = pl.col("known").sum().over("key") == 1
    meant = frame.select(pl.when(has_one_twin).then(twin).otherwise("index")).to_series().to_numpy()
    kept, merged = compact(meant.astype(np.int32))
    return labels.gather(kept), merged


def _canonical(labels: pl.Series, types: set[pl.DataType]) -> pl.Series:
    """One spelling for True and 1, for a date and its midnight, and for floats that agree but for rounding error."""
    text = labels.cast(pl.String).str.replace(r"^(?i)true$", "1").str.replace(r"^(?i)false$", "0")
    text = text.str.strip_suffix("+00:00")
    text = text.str.replace(r"^(\d{4}-\d\d-\d\d)T", "$1 ").str.replace(r"(:\d\d)(?:(\.\d*[1-9])|\.)0*$", "$1$2")
    text = text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")
    numbers = text.cast(pl.Float64, strict=False)
    single = numbers.cast(pl.Float32)
    widened = ((single == numbers) & (text.str.len_chars() > 15)).any()  # 0.1 in single precision is 0.10000000149…
    rounded = single if widened or pl.Float32 in types else numbers.round_sig_figs(12)
    rounded = rounded.set((numbers.abs() < 1e-14).fill_null(False), 0.0)  # as 0.1 + 0.2 - 0.3 is
    is_number = text.str.contains(_PLAIN_NUMBER) | (len(types) > 1)  # in columns of one type, 007 is not 7
    return rounded.cast(pl.String).zip_with((is_number & (numbers.abs() < 1e9)).fill_null(False), text)


def with_empty_label(labels: pl.Series, codes: Ints) -> tuple[pl.Series, list[Ints]]:
    """With None as a further label, if any cell is numbered -1."""
    if codes.min() >= 0:
        return labels, [codes]
    return labels.clone().extend_constant(None, 1), [np.where(codes < 0, len(labels), codes)]


def with_booleans(labels: Listed) -> Listed:
    """Truth values for labels that only spell them, since the text "false" would count as true in a program."""
    spelt = [label.lower() if isinstance(label, str) else None for label in labels.items]
    if spelt and set(spelt) <= {"true", "false"} and len(set(spelt)) == len(spelt):
        return Listed([word == "true" for word in spelt], labels.names)
    return labels


def combined(names: Sequence[str], parts: Sequence[tuple[pl.Series, list[Ints]]]) -> tuple[Listed, list[Ints]]:
    """Labels for the combinations that occur, which are tuples if there are several columns."""
    (values, codes), *others = parts
    digits: list[Ints] = [np.arange(len(values))]
    for more_values, more_codes in others:
        base = max(len(more_values), 1)
        first, second = np.concatenate(codes), np.concatenate(more_codes)
        pairs, joint = compact(first * np.int64(base) + second, (first < 0) | (second < 0))
        digits = [*(digit[pairs // base] for digit in digits), pairs % base]
        codes = np.split(joint, np.cumsum([len(each) for each in codes])[:-1])
    columns = [values.gather(digit).to_list() for (values, _), digit in zip(parts, digits, strict=True)]
    return Listed(list(zip(*columns, strict=True)) if others else columns[0], tuple(names)), codes


def compact(integers: Array, absent: Array | None = None) -> tuple[Ints, Ints]:
    """The distinct integers in order, and each one's rank among them: -1 where it is `absent`."""
    if absent is not None and absent.any():
        codes = np.full(len(integers), -1, np.int32)
        distinct, codes[~absent] = compact(integers[~absent])
        return distinct, codes
    low, high = (int(integers.min()), int(integers.max())) if len(integers) else (0, 0)
    if high - low > 4 * len(integers) + 2**16:
        spread = pl.Series(integers)
        ordered = spread.unique().sort()
        return ordered.to_numpy(), spread.replace_strict(ordered, np.arange(len(ordered), dtype=np.int32)).to_numpy()
    offsets = np.subtract(integers, low, dtype=np.int64) if low else integers
    seen = np.zeros(high - low + 1, np.bool_)
    seen[offsets] = True
    ranks = offsets.astype(np.int32) if seen.all() else (seen.cumsum(dtype=np.int32) - 1)[offsets]
    return (np.flatnonzero(seen) + low).astype(integers.dtype), ranks


def look_alikes(labels: Listed, most: int = 100, *, final_zeros: bool = True) -> list[tuple[int, int]]:
    """Pairs of labels that differ only in letter case, inner spaces, markup, a final full stop or final zeros."""

    def simplified(name: str) -> pl.Expr:
        text = pl.col(name).str.normalize("NFKC").str.to_lowercase().str.replace_all(_MARKUP, "").str.strip_chars()
        text = (text.str.replace(r"^(-?\d+\.\d*?)0+$", "$1") if final_zeros else text).str.strip_suffix(".")
        text = text.str.replace_all(r"\d+", "($0)").str.replace_all(r"[\s\p{Cc}]", "")  # 1 12 is not 11 2
        return pl.when(pl.col(name).str.contains(r"\p{L}{2}|\d")).then(text).otherwise(name)  # x is not X

    several = len(labels.names) > 1
    if not labels.size or not any(isinstance(part, str) for part in (labels[0] if several else [labels[0]])):
        return []
    parts = pl.DataFrame(list(labels.items), orient="row") if several else pl.DataFrame({"label": labels.items})
    plain = parts.with_columns(simplified(name) for name, dtype in parts.schema.items() if dtype == pl.String)
    twins = plain.with_row_index().filter(plain.is_duplicated()).group_by(parts.columns).agg("index")["index"]
    return sorted((first, other) for first, *others in twins.to_list() for other in others)[:most]


def first_look_alike(labels: Listed) -> Ints:
    """For each label, the number of the first that looks like it. Final zeros count: 1.1 and 1.10 may be versions."""
    first = np.arange(labels.size)
    for one, other in look_alikes(labels, labels.size, final_zeros=False):
        first[other] = one
    return first


def _distinct(cells: pl.Series) -> tuple[pl.Series, Ints]:
    """A column's distinct values, in any order, and each cell's position among them."""
    if cells.dtype.is_float():
        cells = cells.cast(pl.Float64).fill_nan(None)
        values = cells.drop_nulls().unique()
        return values, cells.replace_strict(values, range(len(values)), default=-1, return_dtype=pl.Int32).to_numpy()
    if isinstance(cells.dtype, pl.BaseExtension):  # such as pandas' intervals in an Arrow table
        return _distinct(cells.ext.storage())
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Duration):
        cells = pl.Series([x if x is None else str(tuple(x) if isinstance(x, list) else x) for x in cells.to_list()])
    if cells.dtype.is_integer() and cells.dtype not in _TOO_WIDE:
        distinct, codes = _compact_column(cells if cells.dtype == pl.Int32 else cells.cast(pl.Int64))
        return distinct.cast(pl.Int64), codes
    if cells.dtype in (pl.Boolean, pl.Date):
        distinct, codes = _compact_column(cells.cast(pl.Int32))
        return distinct.cast(cells.dtype), codes
    if len(cells) >= LONG and (found := distinct_by_hash(cells.cast(pl.String))):
        return found
    numbering = pl.Categorical(pl.Categories.random())  # numbers text from 0, unaffected by any other column
    distinct, codes = _compact_column((numbered := cells.cast(pl.String).cast(numbering)).to_physical())
    return distinct.cat.to(numbered.dtype).cast(pl.String), codes


def _compact_column(integers: pl.Series) -> tuple[pl.Series, Ints]:
    absent = integers.is_null().to_numpy() if integers.has_nulls() else None
    distinct, codes = compact(integers.fill_null(0).to_numpy(), absent)
    return pl.Series(distinct), codes


def _as_meant(written: pl.Series) -> pl.Series:
    """Text without the spaces round it, or numbers if every label is a plain one. Null where there is no label."""
    written = unescaped(written).str.normalize("NFC")
    text = written.str.replace(r'^\s+"(.*)"\s*$', "$1").str.strip_chars()
    if written.drop_nulls().str.len_chars().n_unique() == 1 and text.n_unique() < written.n_unique():
        return written  # the spaces mean something, as on a game board
    if text.str.contains(_NO_BREAK).any():  # it cannot be seen, so it makes no second label
        spaced = text.str.replace_all(_NO_BREAK, " ")
        text = spaced.zip_with(spaced.is_in(text.implode()), text)
    text = text.set(text == "", None)
    if not text.str.contains(_PLAIN_NUMBER).all():
        return text
    whole = text.str.strip_suffix(".0").cast(pl.Int64, strict=False)
    if whole.null_count() == text.null_count():
        return whole
    fractions = text.cast(pl.Float64)
    return fractions if fractions.n_unique() == text.str.strip_suffix(".0").n_unique() else text


def _renumbered(codes: Ints, numbers: Ints) -> Ints:
    return codes if (numbers == np.arange(len(numbers))).all() else np.append(numbers, np.int32(-1))[codes]
