"""What a query answers, and what none can do."""

import pytest

from backends.protocol.failure import HomespunError
from desktop.documents.tables import wording
from desktop.store.tables import query

SALES = """day,city,units,paid
2024-01-31,Köln,3,0.10
2024-03-01,Oslo,4,0.20
2025-03-09,Köln,0,2.375
"""


@pytest.fixture
def sales(table):
    return table(SALES)


def test_queries_as_models_write_them_get_the_right_answer(sales):
    for sql, value in {
        "SELECT SUM(paid) FROM t WHERE units > 0;": 0.3,
        "SELECT SUM(units) / COUNT(*) FROM t WHERE units > 0": 3.5,
        "SELECT ROUND(SUM(paid), 2) FROM t": 2.68,
        "SELECT SUM(units) FROM t WHERE YEAR(day) = 2024": 7,
        "SELECT SUM(units) FROM t WHERE EXTRACT(MONTH FROM day) = 3": 4,
        "SELECT SUM(units) FROM t WHERE strftime('%m', day) = 3": 4,
        "SELECT SUM(units) FROM t WHERE strftime('%m', day) = '03'": 4,
        "SELECT COUNT(*) FROM t WHERE CAST(day AS DATE) >= DATE '2024-03-01'": 2,
        "SELECT DATEDIFF(MAX(day), MIN(day)) FROM t": 403,
        "SELECT COUNT(*) FROM t WHERE UPPER(city) = 'KÖLN' OR city ILIKE 'os%'": 3,
        "SELECT ROUND(STDDEV(units), 3) FROM t": 2.082,
        "SELECT MEDIAN(units) FROM t": 3,
        "SELECT MAX(s) FROM (SELECT SUM(units) OVER (ORDER BY day) AS s FROM t)": 7,
        "WITH total(n) AS (SELECT SUM(units) FROM t) SELECT n FROM total -- all; of it": 7,
        "SELECT 'a; b / sum(c)'": "a; b / sum(c)",
        "SELECT SUM(paid) FROM t WHERE city = 'Rome'": None,
    }.items():
        assert sales.value(sql) == value, sql


def test_what_sqlite_would_answer_wrongly_is_an_error(sales):
    for sql, words in {
        "SELECT MAX(day) - MIN(day) FROM t": "julianday",
        "SELECT SUM(city) FROM t": "'Köln' is text",
        'SELECT "town" FROM t': "no such column",
        "SELECT (1": "not closed",
        f"SELECT {'(' * 5000}1{')' * 5000}": "recursion",
    }.items():
        with pytest.raises(HomespunError, match=words):
            sales.rows(sql)


def test_a_sum_keeps_digits_that_a_float_has_not(table):
    loaded = table("x\n" + "999999999999.99\n" * 1001)
    assert loaded.value("SELECT sum(x) FROM t") == "1000999999999989.99"


def test_no_query_writes_attaches_loads_or_reads_another_file(sales, tmp_path):
    other, before = (tmp_path / "other.db").as_posix(), (tmp_path / "t.db").read_bytes()
    for sql in (
        "DELETE FROM t",
        "SELECT 1; DROP VIEW t",
        "WITH x AS (SELECT * FROM t) DELETE FROM d0.t0",
        "WITH x AS (SELECT * FROM t) INSERT INTO d0.t0 SELECT * FROM x",
        f"ATTACH '{other}' AS other",
        f"VACUUM INTO '{other}'",
        "PRAGMA query_only = 0",
        f"SELECT load_extension('{other}')",
        f"SELECT readfile('{tmp_path.as_posix()}/t.csv')",
        "SELECT file FROM t, pragma_database_list",
        "SELECT data FROM t, sqlite_dbpage",
    ):
        with pytest.raises(HomespunError):
            sales.rows(sql)
    assert (tmp_path / "t.db").read_bytes() == before and not (tmp_path / "other.db").exists()


def test_a_long_result_says_how_much_is_left_out(table):
    answer = table("x\n" + "".join(f"{n}\n" for n in range(6000))).answer()
    assert (len(answer.table.rows), answer.table.total) == (query.MOST_ROWS, 6000)
    assert wording.result(answer, 20_000).endswith("49\n(the first 50 of 6,000 rows)")


def test_a_query_cannot_fill_the_memory(sales, monkeypatch):
    monkeypatch.setattr(query, "MOST_MEMORY", 50_000_000)
    endless = "WITH n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n)"
    with pytest.raises(HomespunError, match="over 50 MB"):
        sales.rows(f"{endless} SELECT randomblob(100000) FROM n ORDER BY x DESC")
