import zipfile
from datetime import datetime
from pathlib import Path

import openpyxl
import pytest
from conftest import checked, refusal

from pinnrl import SpecError
from pinnrl.model.nodes import Record, symbol
from pinnrl.model.program import evaluate

TIMES, VALUES = [0.5, 1, 2.25], [1234.5, 997, -3.125]


def reading(clauses="", name="data.csv", time="time t"):
    return f'{time} | parameter a = 1 | sensor y = a*t from "{name}" {clauses} | noise y ~ normal(1)'


def read(content, clauses="", time="time t"):
    Path("data.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    sensor = checked(reading(clauses, time=time)).sensors[0]
    return sensor.coordinates[symbol("t")].tolist(), sensor.data.tolist()


CLEAN = "t,y\n0.5,1234.5\n1,997\n2.25,-3.125\n"
FORMS = {
    "clean": CLEAN,
    "byte-order mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows title": ("Décroissance à 25 °C\nRun,12\n\n" + CLEAN).encode("cp1252"),
    "semicolons and decimal commas": "t;y\n0,5;1234,5\n1;997\n2,25;-3,125\n",
    "German thousands": "t;y\n0,5;1.234,5\n1;997\n2,25;-3,125\n",
    "quoted thousands": 't,y\n0.5,"1,234.5"\n1,997\n2.25,-3.125\n',
    "quoted decimal commas": '"t","y"\n"0,5","1234,5"\n"1","997"\n"2,25","-3,125"\n',
    "spaces and decimal commas": "t y\n0,5 1234,5\n1 997\n2,25 -3,125\n",
    "aligned": "   t        y\n 0.5   1234.5\n   1      997\n2.25   -3.125\n",
    "aligned with two-word names": "t     y       Room temp\n0.5   1234.5  20\n1     997     20\n2.25  -3.125  21\n",
    "padding and capitals": ' T , "Y" \n 0.5 , 1234.5\n1 ,997\n2.25, −3.125\n',
    "header in a comment": "# logger 7\n# t y\n0.5 1234.5\n1 997\n# pause\n2.25 -3.125\n",
    "unnamed remark": "t,y\n0.5,1234.5\n1,997,refilled\n2.25,-3.125\n",
    "aligned with remarks": "t y note\n0.5 1234.5\n1 997 refilled\n2.25 -3.125\n",
    "comment after a row": "t y\n0.5 1234.5\n1 997 # run 2\n2.25 -3.125\n",
    "units row": "t,y\ns,mV\n0.5,1234.5\n1,997\n2.25,-3.125",
    "gaps": "t,y,remark\n0.5,1234.5,\n\n,,\n0.7,NA,lost\n1,997\n2,,\n2.25,-3.125e0,ok\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_usual_form_reads_alike(form):
    assert read(FORMS[form]) == (TIMES, VALUES)


@pytest.mark.parametrize("top", ["", "# time (min), head (m)\n", "Well 3\ntime head\n"])
def test_columns_by_number(top):
    assert read(top + "0.5 1234.5\n1 997\n2.25 -3.125\n", "with t = 1, y = 2") == (TIMES, VALUES)


def test_rows_left_out_are_counted():
    read(FORMS["gaps"])
    assert checked(reading()).files[0].left_out == 2


def test_exact_case_wins():
    assert read("T,t,y\n20,1,2\n") == ([1], [2])


def test_where_picks_rows_before_the_others_are_read():
    table = "t,y,well,flag\n3,1,A,0\n1,broken,B,x\n2,5,A,1\n0,7,A,0\n"
    assert read(table, 'where "well" == "A" and ("t" > 2 or "flag" == 1)') == ([3, 2], [1, 5])


@pytest.mark.parametrize(
    "dates",
    [
        ("2024-02-28 18:00", "2024-03-01T06:00:00"),
        ("28.02.2024 18:00", "01.03.2024 06:00"),
        ("28/02/2024 18:00", "01/03/2024 06:00"),
        ("2/28/2024 6:00 PM", "3/1/2024 6:00 AM"),
        ("28 Feb 2024 18:00", "1 March 2024 06:00"),
        ("2024-02-28T18:00Z", "2024-03-01T08:00+02:00"),
    ],
)
def test_timestamps_count_in_the_unit_of_the_axis(dates):
    assert read("t,y\n{},1\n{},2\n".format(*dates), time='time t unit "h"')[0] == [0, 36]


def test_timestamps_count_from_the_earliest_in_any_file():
    Path("power.csv").write_text("t,P\n2024-01-01,1\n2024-01-05,2\n")
    assert read("t,y\n2024-01-03,1\n", time='time t unit "d" | input P from "power.csv"')[0] == [2]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("t,y\n1,2\n2,<LOD\n", ["line 3", "<LOD"]),
        ("t,y\n1,<LOD\n2,3\n", ["line 2", "<LOD"]),
        ("t,y\n#DIV/0!,2\n2,3\n", ["line 2", "#DIV/0!"]),
        ("t,y\n1,inf\n", ["line 2", "not a number"]),
        ("t,signal\n1,2\n", ["no column `y`", "`t`, `signal`"]),
        ("t,Y,Y\n1,2,3\n", ["columns 2 and 3"]),
        ("t,y\n", ["no rows"]),
        ("", ["empty"]),
        ("1,2\n3,4\n", ["no header"]),
        ("t\ty\n1\t1,234\n2\t2,345\n", ["line 2", "thousands"]),
        ("t;y\n1;1,5\n2;2.5\n", ["line 3", "decimal mark"]),
        ("t,y\n0,5,997,69\n", ["line 2", "semicolons"]),
        ("t c y\n1 2 3\n2 4\n3 5 6\n", ["line 3", "NA"]),
        ('t,y,remark\n1,2,"oops\n2,3,\n', ["unclosed quote"]),
        ("t,y\n01/02/2024,1\n02/02/2024,2\n", ["line 2", "day or the month"]),
        ("t,y\n2024-01-01T00:00Z,1\n2024-01-02 00:00,2\n", ["time zone"]),
        ("t,y\n23:50,1\n00:10,2\n", ["midnight"]),
        ("t,y\n45360,1\n45361,2\n", ["serial number"]),
        ("t,y\n-1,2\n", ["line 2", "outside"]),
        ("\x00\x01\x02\x00", ["neither text"]),
        ("PK\x03\x04 damaged", ["not a readable"]),
    ],
)
def test_a_faulty_or_ambiguous_file_is_refused_with_the_cause(content, words):
    Path("data.csv").write_text(content)
    (found,) = refusal(reading(time='time t unit "d"')).diagnostics
    assert all(word in f"{found.cause} {found.fix}" for word in ["data.csv", *words])


def test_a_workbook_is_searched_for_the_sheet_with_the_columns():
    book = openpyxl.Workbook()
    book.active.append(["Notes on the run"])
    rows = [["Run 4"], [], ["t", "y"], [datetime(2024, 1, 1), 1.234], [datetime(2024, 1, 3), 997]]
    for row, sheet in ((row, sheet) for sheet in [book.create_sheet("first")] for row in rows):
        sheet.append(row)
    book.save("book.xlsx")
    sensor = checked(reading(name="book.xlsx", time='time t unit "d"')).sensors[0]
    assert (sensor.coordinates[symbol("t")].tolist(), sensor.data.tolist()) == ([0, 2], [1.234, 997])
    second = book.create_sheet("second")
    second.append(["t", "y"])
    second.append([1, 5])
    book.save("book.xlsx")
    assert "`first`, `second`" in str(refusal(reading(name="book.xlsx")))
    assert checked(reading('sheet "second"', name="book.xlsx")).sensors[0].data.tolist() == [5]


def test_a_workbook_that_unpacks_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("pinnrl.files.sheets.MOST_DATA_BYTES", 2**20)
    with zipfile.ZipFile("bomb.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", b"0" * 2**21)
    assert "unpacks to more" in str(refusal(reading(name="bomb.xlsx")))


def test_an_input_is_linear_level_beyond_its_ends_and_steps_in_time():
    Path("v.csv").write_text("t,v\n1,2\n3,6\n3,0\n5,1\n")
    problem = checked(
        'time t | input v from "v.csv" | parameter a = 1 | sensor y = v at t = [0, 2, 3, 4, 9] | noise y ~ normal(1)'
    )
    sensor = problem.sensors[0]
    assert evaluate(sensor.expression, {**problem.records, **sensor.coordinates}).tolist() == [2, 4, 0, 0.5, 1]


def test_rows_of_an_input_at_one_position_are_averaged():
    Path("v.csv").write_text("x,v\n1,2\n0,0\n1,4\n")
    problem = checked('space x in [0, 1] | input v from "v.csv" | parameter a = 1 | sensor y = a | noise y ~ normal(1)')
    assert problem.records[Record("v")].heights[-1] == 3


def dated(rows, where=""):
    Path("dated.csv").write_text("t,y\n" + "".join(f"{stamp},1\n" for stamp in rows))
    text = f'time t unit "h" | parameter k = 1 | sensor y = k*t from "dated.csv" {where} | noise y ~ normal(1)'
    return next(iter(checked(text).sensors[0].coordinates.values())).tolist()


def test_where_reads_a_date_as_its_column_does():
    assert len(dated(["2/28/2024", "3/5/2024", "3/20/2024", "4/9/2024"], 'where "t" >= "3/4/2024"')) == 3


def test_an_offset_from_gmt_means_what_people_mean():
    assert dated(["2024-03-31 01:00 GMT+1", "2024-03-31 03:00 GMT+2"]) == [0, 1]


def test_dates_without_a_year_are_refused():
    with pytest.raises(SpecError, match="has no year"):
        dated(["Dec 30 10:00", "Jan 2 10:00"])
