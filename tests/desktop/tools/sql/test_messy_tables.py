"""A table as people save it gives the rows of a clean one, or says what is in doubt."""

import csv
import datetime
import io
import unicodedata
from decimal import Decimal

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backends.protocol.failure import HomespunError

CLEAN = "code,day,city,paid\n007,2024-01-31,Köln,1234.5\n010,2024-02-03,Besançon,-20.25\n"
ROWS = [("007", "2024-01-31", "Köln", 1234.5), ("010", "2024-02-03", "Besançon", -20.25)]
GERMAN = "code;day;city;paid\n007;31.01.2024;Köln;1.234,50 €\n010;03.02.2024;Besançon;-20,25 €\n"
SAVED = {
    "clean": CLEAN,
    "a mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "spaces": CLEAN.replace(",", " , "),
    "bars": CLEAN.replace(",", "|"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "a title": f"Payments\nExported on 3 March 2024\n\n{CLEAN}",
    "a padded title": f"Payments,,,\n,,,\n{CLEAN}",
    "a title with a comma": f"Payments, first quarter\n{CLEAN}",
    "a row of units": CLEAN.replace("007", ",,-,€\n007"),
    "units in brackets": CLEAN.replace("007", "[-],[date],[-],[EUR]\n007"),
    "accents apart": unicodedata.normalize("NFD", CLEAN),
    "other digits": CLEAN.replace("1234.5", "１２３４．５").replace("20.25", "٢٠٫٢٥"),
    "a total": f"{CLEAN}Total,,,1214.25\n",
    "a footnote": f"{CLEAN}\nSource: the bank\n",
    "the header again": CLEAN.replace("010", "code,day,city,paid\n010"),
    "German": GERMAN,
    "Windows-1252": GERMAN.encode("cp1252"),
    "Excel's first line": f"sep=;\n{GERMAN}",
    "French": GERMAN.replace("1.234", "1\u202f234").replace(".0", "/0").replace(".2", "/2"),
    "Swiss": GERMAN.replace("1.234,50 €", "CHF 1'234.50").replace("-20,25 €", "CHF -20.25"),
    "accounts": (
        'code,day,city,paid\n007,1/31/2024,Köln,"$1,234.50"\n010,2/3/2024,Besançon,($20.25)\n'
    ),
    "months by name": (
        CLEAN.replace("2024-01-31", '"Jan 31, 2024"').replace("2024-02-03", "3 February 2024")
    ),
    "midnight": CLEAN.replace("-31", "-31 00:00:00").replace("-03", "-03T00:00:00"),
    "codes kept as text": CLEAN.replace("007", '="007"').replace("010", "'010"),
}
_SWAPPED = str.maketrans(",.", ".,")
AMOUNTS = (
    str,
    lambda x: f"{x:,}",
    lambda x: f"{x:,} €".translate(_SWAPPED),
    lambda x: f"{x:,}".replace(",", "\u00a0").replace(".", ","),
    lambda x: f"${x:,}" if x >= 0 else f"(${-x:,})",
    lambda x: f"{abs(x)}{'-' * (x < 0)}",
)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def saved(book):
    book.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("way", SAVED)
def test_each_way_of_saving_gives_the_same_rows(table, way):
    loaded = table(SAVED[way])
    assert loaded.columns == {"code": "TEXT", "day": "DATE", "city": "TEXT", "paid": "REAL"}
    assert loaded.rows() == ROWS and "ambiguous" not in loaded.notes()


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.dates(), st.integers(-(10**12), 10**12)), min_size=1, max_size=20),
    st.sampled_from(AMOUNTS),
    st.sampled_from(",;\t"),
    st.sampled_from(["{0:%Y-%m-%d}", "{0:%d.%m.%Y}", "{0.day} {0:%b %Y}", "{0:%B %d, %Y}"]),
    st.booleans(),
)
def test_any_table_gives_its_exact_sum(table, rows, amount, delimiter, day, has_title):
    rows = [(when.replace(year=2024), Decimal(cents).scaleb(-2)) for when, cents in rows]
    writer = csv.writer(file := io.StringIO(), delimiter=delimiter)
    writer.writerows([["Sales"], []] * has_title + [["day", "paid"]])
    writer.writerows([day.format(when), amount(paid)] for when, paid in rows)
    ((total, last),) = table(file.getvalue()).rows("SELECT sum(paid), max(day) FROM t")
    assert (Decimal(str(total)), last) == (sum(r[1] for r in rows), str(max(rows)[0]))


def test_a_workbook_has_a_table_for_each_sheet(table):
    rows = [(int(code), datetime.date.fromisoformat(day), *rest) for code, day, *rest in ROWS]
    paid = [["Payments"], [], ["code", "day", "city", "paid"], *rows]
    book = workbook(Paid=paid, Empty=[], Cities=[["city", "people"], ["Köln", 1_084_831]])
    for row in (4, 5):
        book["Paid"].cell(row, 1).number_format = "000"
        book["Paid"].cell(row, 4).number_format = '#,##0 "€"'  # which hides the cents
    loaded = table(saved(book), "t.xlsx")
    assert loaded.rows() == ROWS
    assert loaded.rows("SELECT code, people FROM t JOIN Cities USING (city)") == [("007", 1084831)]


@pytest.mark.parametrize(
    ("cells", "values", "note"),
    [
        (["1.234", "2.500"], [1.234, 2.5], "'1.234' was read as 1.234, but may mean 1234"),
        (["1,234", "2,500"], [1234, 2500], "'1,234' was read as 1234, but may mean 1.234"),
        (["01/02/2024"], ["2024-01-02"], "were read as month/day, but may be day/month"),
        (["13/02/2024", "02/13/2024"], ["2024-02-13"] * 2, "it has both orders"),
        (["5 €", "$6"], [5, 6], "mixes currencies or units ($, €)"),
        (["5", "6", "pending"], [5, 6, None], "NULL for 1 value that cannot be read as a number"),
        (["5", "6", "#DIV/0!"], [5, 6, None], "such as '#DIV/0!'"),
        (["5", "10", "about 7"], ["5", "10", "about 7"], "also 'about 7'. So it is text"),
        (["2024-02-28", "2024-02-30"], ["2024-02-28", None], "cannot exist, such as '2024-02-30'"),
    ],
)
def test_a_doubt_comes_with_each_result_that_it_affects(table, cells, values, note):
    loaded = table("name\tx\n" + "".join(f"Ann\t{cell}\n" for cell in cells))
    assert [row[0] for row in loaded.rows("SELECT x FROM t")] == values
    assert note in loaded.notes("SELECT x FROM t") and not loaded.notes("SELECT name FROM t")


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.234", "2.5"], [1.234, 2.5]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["0.125", "1.250"], [0.125, 1.25]),
        (["1,23,456", "12"], [123456, 12]),
        (["01/02/2024", "13/02/2024"], ["2024-02-01", "2024-02-13"]),
        (["12%", "7.5%"], [12, 7.5]),
        (["3", "n/a", "-", "4"], [3, None, None, 4]),
        (["02134", "10001"], ["02134", "10001"]),
        (["+4930123456789", "+4940123456789"], ["+4930123456789", "+4940123456789"]),
        (["12345678901234567890", "1"], ["12345678901234567890", "1"]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["1.2.10", "1.3.0"], ["1.2.10", "1.3.0"]),
        (["NA", "DE"], ["NA", "DE"]),
    ],
)
def test_a_columns_other_cells_settle_what_it_holds(table, cells, values):
    loaded = table("name\tx\n" + "".join(f"Ann\t{cell}\n" for cell in cells))
    assert [row[1] for row in loaded.rows()] == values and not loaded.notes()


@pytest.mark.parametrize("day", ["45322", "20240131"])
def test_a_number_is_a_date_only_under_that_name(table, day):
    loaded = table(f"Order date,updates\n{day},{day}\n")
    assert loaded.rows() == [("2024-01-31", int(day))] and f"{day} as 2024-01-31" in loaded.notes()


def test_the_last_row_can_decide_a_columns_type(table):
    loaded = table("code,x\n" + "5,1\n" * 25_000 + "05,0.5\n")
    assert loaded.rows("SELECT min(code), sum(x) FROM t") == [("05", 25_000.5)]


def test_totals_are_left_out_but_a_company_named_total_is_not(table):
    parts = "item,paid\na,1\nb,2\nSubtotal,3\nc,4\nd,5\nSubtotal,9\nGrand total,12\n"
    assert table(parts).value("SELECT sum(paid) FROM t") == 12
    assert "3 rows of totals, left out" in table(parts).notes()
    firms = "firm,country,paid\nShell,UK,1\nTotal,France,7\nEni,Italy,2\n"
    assert table(firms).value("SELECT sum(paid) FROM t") == 10


def test_columns_with_no_name_or_the_same_one_are_kept(table):
    assert list(table("a,a,,A\n1,2,3,4\n").columns) == ["a", "a_2", "column_3", "A_3"]
    assert table("1,2\n3,4\n").rows("SELECT sum(column_1) FROM t") == [(4,)]
    assert table('"x""; DROP TABLE t0; --",b\n1,2\n').rows() == [(1, 2)]
    assert table("a,b\n").rows("SELECT count(b) FROM t") == [(0,)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('a,b\n1,"x\n2,y\n', "a quote that is never closed"),
        (",".join(["a"] * 1001) + "\n" + ",".join(["1"] * 1001), "over 1,000 columns"),
        ("\n\n", "has no table"),
    ],
)
def test_a_file_that_is_no_table_is_refused_with_its_cause(table, content, cause):
    with pytest.raises(HomespunError, match=cause):
        table(content)
