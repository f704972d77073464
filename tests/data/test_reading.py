import datetime
import gzip

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter

import tolman
from tolman.core.errors import TolmanError
from tolman.core.export import write_table
from tolman.data.roles import Roles
from tolman.data.sources import read_table
from tolman.data.trajectories import read_trajectories

CLEAN = "state,action,reward\n007,é,0.25\nNA,go,-1200.5\n7,go,3\n"
CONTENT = (["007", "NA", "7"], ["é", "go", "go"], [0.25, -1200.5, 3.0])

AS_SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("-1200.5", '"-1,200.5"'),
    "accountant": CLEAN.replace("-1200.5", "($1200.50)"),
    "percent": CLEAN.replace("0.25", "25%"),
    "spaces": CLEAN.replace(",", " , "),
    "header case": CLEAN.replace("state,action,reward", "State , ACTION,Reward (EUR)"),
    "blank rows": CLEAN.replace("\n", "\n\n  \n,,\n"),
    "title": "My model, 2024\nExported,today\n\n" + CLEAN,
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "comments": "# about\n" + CLEAN + "# the end\n",
    "pandas index": ",state,action,reward\n0,007,é,0.25\n1,NA,go,-1200.5\n2,7,go,3\n",
    "r row names": "state,action,reward\n1,007,é,0.25\n2,NA,go,-1200.5\n3,7,go,3\n",
    "markdown": "|state|action|reward|\n|---|:---:|---|\n| 007 | é | 0.25 |\n| NA | go | -1200.5 |\n| 7 | go | 3 |\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "windows-1252": CLEAN.encode("cp1252"),
    "unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "single spaces": CLEAN.replace(",", " "),
    "aligned": "  state  action   reward\n    007       é     0.25\n# a long remark here\n NA go -1200.5 \n7 go 3\n",
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "numpy's header": "# " + CLEAN.replace(",", " "),
    "r's write.table": '"state" "action" "reward"\n"1" "007" "é" 0.25\n"2" "NA" "go" -1200.5\n"3" "7" "go" 3\n',
    "separate accents": CLEAN.replace("é", "e\u0301"),
}


@pytest.fixture
def table_of(tmp_path):
    def read(text, expected=()):
        (tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(tmp_path / "t.csv", expected)

    return read


def labels(table, names):
    found, (codes,) = table.labels(names)
    return [found[code] for code in codes]


def content(table):
    return labels(table, "state"), labels(table, "action"), table.numbers("reward").tolist()


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(form, table_of):
    table = table_of(AS_SAVED[form])
    assert content(table) == CONTENT
    assert content(table.only(table.named("state,action"), table.named("reward"))) == CONTENT


def test_every_container_reads_alike(tmp_path):
    columns = dict(zip(("state", "action", "reward"), CONTENT, strict=True))
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    pl.DataFrame(columns).write_parquet(tmp_path / "t.parquet")
    frames = [columns, pl.DataFrame(columns), pl.LazyFrame(columns), pd.DataFrame(columns).set_index("state")]
    write_table(tmp_path / "t.feather", frames[1])
    frames += [pa.table(columns), pa.record_batch(columns)]
    for source in [tmp_path / "t.csv.gz", tmp_path / "t.parquet", tmp_path / "t.feather", *frames]:
        assert content(read_table(source)) == CONTENT


def test_a_workbook_gives_the_right_sheet_all_digits_and_true_row_numbers(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet("Notes").write_row(0, 0, ["Written by", "someone"])
        sheet = book.add_worksheet("Data")
        rows = [["Title"], [], ["state", "reward", "x"], ["007", 1 / 3, 1], [7, 1e-12, "oops"]]
        for i, row in enumerate(rows):
            sheet.write_row(i + 1, 1, row)
    table = read_table(tmp_path / "t.xlsx", ["state", "reward"])
    assert labels(table, "state") == ["007", "7"]
    assert table.numbers("reward") == pytest.approx([1 / 3, 1e-12], rel=1e-15, abs=0)
    with pytest.raises(TolmanError, match=r"row 6.*'oops'"):
        read_table(f"{tmp_path}/t.xlsx:Data").numbers("x")
    with pytest.raises(TolmanError, match="Name one"):
        read_table(tmp_path / "t.xlsx")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,x\n1,2\n\n1,two\n", r"row 4: the column 'x' has 'two', which is not a number"),
        ("a,x\n1,2\n1,\n", r"row 3: the column 'x' is empty"),
        ("a,x\n1,2\n1,inf\n", r"row 3.*not a finite number"),
        ('a,x\n1,2\n1,"1,234"\n', r"row 3.*decimal comma or a thousands comma"),
        ("a;x\n1;2,5\n1;2.5\n", r"row 2.*decimal comma"),
        ("a,x\n1,2\n1,2\n1,1,234.5\n", r"row 4: there are more cells"),
        ('a,x\n1,2\n5" nail,3\n1,2\n', r"row 3: a quotation mark"),
        (b"a,x\n1,2\n\x81\x8d,2\n", "not text in UTF-8, UTF-16 or Windows-1252"),
        ("a;x\n1;950\n1;1.200\n", r"row 3.*'1.200'.*thousands point"),
        ("a\tx\n1\t950\n1\t1.234 €\n", r"row 3.*thousands point"),
        ("a;x\n" + "1;950\n" * 300 + "1;1.200\n", r"row 302.*thousands point"),
        ('a,x\n"0,5",950\n"0,5",1.200\n', r"row 3.*thousands point"),
        ("a b x\n1 2 3\n1 3\n1 2 3\n", r"row 3: there are fewer cells"),
        ("a,X,x (2)\n1,2,3\n", "could each be"),
        ("a,x\n", "no rows"),
        ("", "empty"),
        ("a,y\n1,2\n", "no column"),
    ],
)
def test_a_fault_is_named_with_its_row(text, message, table_of):
    with pytest.raises(TolmanError, match=message):
        table_of(text).numbers("x")


def test_a_late_fault_is_found_in_a_quick_reading(table_of):
    with pytest.raises(TolmanError, match=r"row 302.*'2x'"):
        table_of("a,x\n" + "1,2.5\n" * 300 + "1,2x\n").only(["a"], ["x"]).numbers("x")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["3", "-1", "10"], [3, -1, 10]),
        (["3.0", "1", "3"], [3, 1, 3]),
        (["0.5", "2"], [0.5, 2.0]),
        (["1.10", "1.1"], ["1.10", "1.1"]),
        (["1", "done"], ["1", "done"]),
        (["X  ", " X ", "  X"], ["X  ", " X ", "  X"]),
        (["9" * 30, "1"], ["9" * 30, "1"]),
        (["1"] * 300 + ["01"], ["1"] * 300 + ["01"]),
        (["1"] * 300 + ["end"], ["1"] * 300 + ["end"]),
        (["1"] * 300 + ["1x"], ["1"] * 300 + ["1x"]),
        (["1"] * 300 + ["1.5"], [1.0] * 300 + [1.5]),
        ([str(10**15), "5"], [10**15, 5]),
    ],
)
def test_labels_are_numbers_only_where_nothing_is_lost(cells, expected, table_of):
    table = table_of("s,x\n" + "".join(f"{cell},1\n" for cell in cells))
    for reading in (table, table.only(["s"])):
        assert list(map(repr, labels(reading, "s"))) == list(map(repr, expected))


def test_columns_share_one_sorted_set_of_labels(table_of):
    table = table_of("x,y,next x,next y\n10,b,2,a\n2,a,,\n")
    found, (s, s_next) = table.labels("x,y", ["next_x", "NextY"], missing=True)
    assert (list(found), s.tolist(), s_next.tolist()) == ([(2, "a"), (10, "b")], [1, 0], [0, -1])


def test_text_stays_text_in_a_spreadsheet_and_reads_back(tmp_path):
    texts = ["=1+1", "@x", "-a", "+b", "'=c", "'plain", 'a "b", c']
    write_table(tmp_path / "t.csv", pl.DataFrame({"=s": texts, "x": 1}))
    assert not any(line.lstrip('"')[0] in "=+-@" for line in (tmp_path / "t.csv").read_text().splitlines())
    assert labels(read_table(tmp_path / "t.csv"), "=s") == texts


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%d %b %Y", "%Y-%m-%dT%H:%M:%S+01:00", "%B %Y", "%Y-%m"],
)
def test_dates_keep_their_order(form):
    dates = [datetime.datetime(2024, 2, 1), datetime.datetime(2023, 12, 31), datetime.datetime(2024, 1, 15)]
    assert np.argsort(read_table({"t": [date.strftime(form) for date in dates]}).times("t")).tolist() == [1, 2, 0]


def test_dates_whose_order_is_ambiguous_are_refused():
    with pytest.raises(TolmanError, match="day or the month first"):
        read_table({"t": ["01/02/2024", "02/01/2024"]}).times("t")


def test_flags_and_files_without_a_header(table_of):
    assert table_of("d,x\nTRUE,1\nno,1\n,1\n1,1\n").flags("d").tolist() == [True, False, False, True]
    assert table_of("0.5,2\n1.5,3\n").matrix("1,2").tolist() == [[0.5, 2], [1.5, 3]]


@pytest.mark.parametrize("odd", ["#DIV/0!", "Err:502", "#VALUE!", "31/31/2024"])
@pytest.mark.parametrize(
    "cells", [["1", "2.5", "10"], ["2024-01-09", "2024-01-10", "2024-01-11"], ["w 1", "w 2", "w 3"]]
)
@pytest.mark.parametrize("row", [0, 2])
def test_the_odd_time_is_the_one_blamed(odd, cells, row):
    with pytest.raises(TolmanError, match=f"row {row}: the column 't' has '{odd}'"):
        read_table({"t": [*cells[:row], odd, *cells[row:]]}).times("t")


def test_a_bare_gz_is_a_table(tmp_path):
    (path := tmp_path / "model.gz").write_bytes(gzip.compress(b"state,action,next_state,reward\na,go,b,2\n"))
    assert tolman.solve(path).start_value == pytest.approx(2)


def test_columns_are_named_by_wildcards_or_any_sequence():
    table = read_table(frame := pd.DataFrame({"x1": [1], "x2": [2], "y": [3]}))
    assert table.named("x*") == table.named(frame.columns[:2]) == ["x1", "x2"]


def test_a_no_break_space_makes_no_second_label():
    labels, (codes,) = read_table({"run": ["a\u00a01", "a 1", "b\u00a02"]}).labels("run")
    assert (list(labels), codes.tolist()) == (["a 1", "b\u00a02"], [0, 0, 1])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("rows_before", [0, 70_000])
@pytest.mark.parametrize("label", ["€2", "·", "ÀÉÈÇÃÕ", "größer – “so”"])
def test_text_is_decoded_wherever_its_first_accent_is(label, rows_before, encoding, tmp_path):
    content = ("s\tx\n" + "a\t1\n" * rows_before + f"{label}\t2\n").encode(encoding)
    (tmp_path / "t.txt").write_bytes(content)
    (tmp_path / "t.txt.gz").write_bytes(gzip.compress(content))
    for name in ("t.txt", "t.txt.gz"):
        assert read_table(tmp_path / name).only(["s"], ["x"]).cells("s")[-1] == label


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,x\n1,950\n1,1.200\n", [950, 1.2]),
        ("a;x\n0.5;950\n1;1.200\n", [950, 1.2]),
        ("a;x\n0,5;950\n1;1.200\n", [950, 1200]),
        ("a;x\n1;1.200.000\n1;1.200\n", [1_200_000, 1200]),
        ("a\tx\n1\t20.125\n2\t21.300\n", [20.125, 21.3]),
    ],
)
def test_the_rest_of_a_file_tells_what_a_point_means(text, expected, table_of):
    assert table_of(text).only(["a"], ["x"]).numbers("x").tolist() == expected


def test_a_folder_of_parquet_files_is_one_table(tmp_path):
    for n in (2, 10):
        (folder := tmp_path / "log" / "site=007").mkdir(parents=True, exist_ok=True)
        pl.DataFrame({"x": [n]}).write_parquet(folder / f"part-{n}.parquet")
    (tmp_path / "log" / "_SUCCESS").touch()
    table = read_table(tmp_path / "log")
    assert (table.numbers("x").tolist(), labels(table, "site")) == ([2, 10], ["007", "007"])
    pl.DataFrame({"s": [1, 2], "x": [5, 6]}).write_parquet(tmp_path / "by_s", partition_by="s")
    assert read_table(tmp_path / "by_s").matrix("s,x").tolist() == [[1, 5], [2, 6]]


def test_merged_cells_are_filled_and_error_cells_refused(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("B1:E1", "A title")
        sheet.write_row("B2", ["state", "action", "reward", "clock"])
        sheet.merge_range("B3:B4", "worn")
        sheet.write_row("C3", ["go", 1])
        for cell, error in (("C4", "#REF!"), ("D4", "#DIV/0!")):
            sheet.write_formula(cell, "=1/0", None, error)
        for cell, second in (("E3", 1), ("E4", 3)):
            sheet.write_datetime(cell, datetime.time(9, 0, second), book.add_format({"num_format": "hh:mm:ss"}))
    table = read_table(tmp_path / "t.xlsx", ["state", "action"])
    assert (labels(table, "state"), table.times("clock").tolist()) == (["worn", "worn"], pytest.approx([32401, 32403]))
    with pytest.raises(TolmanError, match=r"row 4.*#REF!"):
        table.labels("action", missing=True)
    with pytest.raises(TolmanError, match=r"row 4.*#DIV/0!"):
        table.numbers("reward", missing=True)


def test_durations_and_times_of_day_are_seconds():
    spans = [datetime.timedelta(seconds=s) for s in (0.02, 3600.5)]
    clock = [(datetime.datetime(2024, 1, 1) + span).time() for span in spans]
    frames = [make({"t": column}) for make in (dict, pl.DataFrame, pd.DataFrame) for column in (spans, clock)]
    frames += [pl.DataFrame({"t": spans}).cast(pl.Duration("ms")), {"t": list(map(str, pd.to_timedelta(spans)))}]
    frames += [pd.DataFrame({"x": 0}, pd.to_timedelta(spans).rename("t")), pa.table({"t": spans})]
    for frame in frames:
        assert read_table(frame).times("t") == pytest.approx([0.02, 3600.5], rel=1e-12)
        assert len(set(labels(read_table(frame), "t"))) == 2


def test_pandas_levels_and_intervals():
    frame = pd.DataFrame({("state", "x"): pd.cut([1, 7], [0, 5, 10]), ("reward", ""): [1, 2]})
    frame.index = pd.MultiIndex.from_tuples([("a", 0, 1), ("a", 1, 2)], names=["episode", None, "reward"])
    table = read_table(frame)
    assert (table.columns, labels(table, "state_x")) == (["episode", "state_x", "reward"], ["(0, 5]", "(5, 10]"])


@pytest.mark.parametrize("units", ["s,m,m/s", "[s],[mm],[furlongs]", "(s),-,rad/s^2", "s,,°C", "-,$,€/kWh"])
def test_a_row_of_units_belongs_to_the_header(tmp_path, units):
    (path := tmp_path / "logger.csv").write_text(f"t,x,v\n{units}\n0,1.5,2\n1,2.5,3\n", encoding="utf-8")
    table = read_table(path)
    assert table.matrix("t,x,v").tolist() == [[0, 1.5, 2], [1, 2.5, 3]]
    assert table.row(0) == 3


@pytest.mark.parametrize("rows", ["start,wait\n1,2\n2,3", "A,N\nV,W\nA,W", "s,N\n1,W\n2,N", "-,-\n1,2\n2,3"])
def test_a_first_row_of_labels_is_not_taken_for_units(tmp_path, rows):
    (path := tmp_path / "policy.csv").write_text(f"state,action\n{rows}\n")
    assert len(read_table(path)) == 3


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_the_header_of_a_joined_file_is_not_read_as_a_step(tmp_path, mark):
    day = mark + "episode,state,action\nmon,low,order\nmon,high,wait\n"
    (path := tmp_path / "joined.csv").write_text(day + day.replace("mon", "tue"), encoding="utf-8")
    with pytest.raises(TolmanError, match="row 4: the header is repeated"):
        tolman.imitate(path)


@pytest.mark.parametrize("column", [["[0.5 -1.5]"], ["(0.5, -1.5)"], ["array([0.5, -1.5])"], [[0.5, -1.5]]])
def test_a_vector_in_one_cell_gets_the_remedy(column):
    with pytest.raises(TolmanError, match="Give each coordinate a column"):
        read_table(pl.DataFrame({"obs": column})).numbers("obs")


@pytest.mark.parametrize("role", ["obs", "action"])
def test_demonstrations_with_a_list_column_get_the_remedy(role):
    x = np.linspace(0, 1, 80)
    with pytest.raises(TolmanError, match=f"'{role}' .* Give each coordinate a column"):
        tolman.imitate(pl.DataFrame({"obs": x, "action": x} | {role: np.c_[x, -x]}))


@pytest.mark.parametrize("episode", ["Run Number", "Episode No.", "trial_num", "episode_index"])
def test_counters_and_totals_are_no_part_of_a_demonstrated_state(episode):
    step, x = np.tile(range(20), 3), np.random.default_rng(0).normal(size=60)
    columns = {episode: np.repeat(range(3), 20), "sample": step, "x": x, "total_reward": -step, "action": x > 0}
    found = read_trajectories(pl.DataFrame(columns), Roles(), "demonstrations")
    assert (found.columns.episode, found.columns.state, found.begins.sum()) == ([episode], ["x"], 3)


def test_a_trial_number_that_changes_at_every_row_is_no_episode():
    frame = pl.DataFrame({"trial_number": np.tile(range(20), 3), "x": np.linspace(0, 1, 60)})
    assert read_trajectories(frame, Roles(), "demonstrations").columns.episode == []


def test_a_unit_in_square_brackets_is_no_part_of_a_name_but_an_index_is():
    table = read_table({"Reward [EUR]": [1], "obs [0]": [2], "obs [1]": [3]})
    assert (table.find("reward"), table.find("obs"), table.find("obs_1")) == ("Reward [EUR]", None, "obs [1]")


def test_times_in_an_unknown_form_get_examples():
    with pytest.raises(TolmanError, match=r"not a time like 1\.5"):
        read_table({"t": ["00:00.5", "00:01.0"]}).times("t")
