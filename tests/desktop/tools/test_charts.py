"""The chart tool, its choice of columns, and the drawing."""

import re
from itertools import pairwise
from xml.etree import ElementTree

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from backends.protocol.failure import HomespunError
from backends.protocol.messages import CallPart, Chart, Column, Message, ResultPart, Table
from desktop.tools.builtin.chart import draw
from desktop.tools.charts.axes import date_axis, number_axis
from desktop.tools.charts.canvas import LIGHT, width_of
from desktop.tools.charts.columns import KINDS, chart_of
from desktop.tools.charts.drawing import drawn
from desktop.tools.charts.plot import plot_of
from desktop.tools.provider import ToolContext, ToolOutput
from tests.support.tool_results import SALES, SQL, table_of

CELLS = st.one_of(
    st.none(),
    st.floats(),
    st.integers(),
    st.text(max_size=8),
    st.datetimes().map(str),
    st.sampled_from(["1e999", "nan", "0001-01-01T00:00+14:00", "2024-02", 10**400, "鱻" * 900]),
)
COLUMNS = st.builds(Column, st.text(max_size=5), st.sampled_from(["number", "text", "date"]))
TABLES = st.builds(
    Table,
    st.lists(COLUMNS, max_size=4).map(tuple),
    st.lists(st.lists(CELLS, max_size=4).map(tuple), max_size=4).map(tuple),
    st.integers(-1, 2),
)


def shapes(chart, tag, **how):
    return ElementTree.fromstring(drawn(chart, **how).svg).findall(f".//{{*}}{tag}")


@pytest.mark.parametrize(
    ("kind", "table", "wanted"),
    [
        ("bar", table_of("n# city", (3, "A")), table_of("city n#", ("A", 3))),
        ("bar", table_of("id# city n#", (9, "A", 3)), table_of("city n#", ("A", 3))),
        (
            "bar",
            table_of("in# out#", (3, 4)),
            Table((Column(""), Column("Value", "number")), (("in", 3), ("out", 4)), 2),
        ),
        ("bar", table_of("id# a# b#", (7, 1, 2), (8, 3, 4)), None),
        ("line", table_of("year# n#", (2023, 1), (2024, 2)), None),
        ("line", table_of("n#", (5,), (6,)), table_of("Row# n#", (1, 5), (2, 6))),
        (
            "line",
            table_of("city year# n#", ("A", 2023, 1), ("B", 2023, 2), ("A", 2024, 3)),
            table_of("year# A# B#", (2023, 1, 2), (2024, 3, None)),
        ),
        (
            "bar",
            table_of("year# city n#", (2023, "A", 1), (2023, "B", 2), (2024, "A", 3)),
            table_of("year# A# B#", (2023, 1, 2), (2024, 3, None)),
        ),
        (
            "bar",  # two rows for one bar, which must not hide either
            table_of("a b n#", ("x", "A", 1), ("x", "A", 2), ("x", "B", 3)),
            Table(
                (Column("a, b"), Column("n", "number")), (("x, A", 1), ("x, A", 2), ("x, B", 3)), 3
            ),
        ),
        ("scatter", table_of("id# name h# w#", (1, "A", 170, 60)), table_of("h# w#", (170, 60))),
    ],
)
def test_the_columns_are_chosen_as_a_person_would(kind, table, wanted):
    assert chart_of(table, kind).data == (wanted or table)


@pytest.mark.parametrize(
    ("table", "why"),
    [
        (table_of("a n#"), "no rows"),
        (table_of("a b", ("x", "y")), "no numbers"),
        (table_of("a n#", *[("x", 1)] * 101), "101 rows, and this bar chart can take 100"),
        (Table(SALES.columns, SALES.rows, 50), "50 rows"),
        (table_of("a" + " n#" * 9, ("x", *range(9))), "8 columns of numbers, not 9"),
    ],
)
def test_what_cannot_be_drawn_whole_is_refused_with_a_remedy(table, why):
    with pytest.raises(HomespunError, match=why) as refusal:
        chart_of(table, "bar")
    assert refusal.value.failure.remedy


def test_the_tool_draws_numbers_a_query_or_the_last_table():
    def call(parts=(), found=None, **arguments):
        context = ToolContext(None, messages=[Message("assistant", parts)])
        return draw({"kind": "bar", **arguments}, context, lambda _: found)

    given = call(labels=["007", "8"], values=[1, "2.5"], title="Codes")
    assert given.chart.data.rows == (("007", 1), ("8", 2.5))
    assert "“Codes”" in given.text and "highest 2.5 (8)" in given.text
    queried = call(query="SELECT", found=ToolOutput(SQL[1].text, table=SALES))
    assert queried.chart == call(SQL).chart == chart_of(SALES, "bar")
    assert queried.text.endswith("Note: 03/04 was read as 3 April.")
    assert call(query="SELEC", found=ToolOutput("Bad.", True)) == ToolOutput("Bad.", True)

    failed = CallPart("2", "sql", {}), ResultPart("2", "Bad.", "failed")
    for wrong in ({"parts": SQL + failed}, {"values": ["a"]}, {"values": [1], "labels": [1, 2]}):
        with pytest.raises(HomespunError, match="Call it like"):
            call(**wrong)


@pytest.mark.parametrize(
    ("values", "wanted"),
    [
        ([0, 97], "0 20 40 60 80 100"),
        ([-0.3, 0.3], "−0.4 −0.2 0 0.2 0.4"),
        ([2022, 2024], "2022 2023 2024"),
        ([0, 2_400_000], "0 0.5M 1.0M 1.5M 2.0M 2.5M"),
        ([5_000_001, 5_000_003], "5,000,001 5,000,002 5,000,003"),
        ([0], "0 1"),
    ],
)
def test_ticks_are_round(values, wanted):
    assert " ".join(text for _, text in number_axis(values, 5).ticks) == wanted


def test_dates_are_placed_by_time_and_a_line_breaks_at_a_gap():
    rows = ("2024-06", 4), ("2024-01", 1), ("2024-02", 2), ("2024-03", None), ("2024-04", 3)
    chart = chart_of(table_of("month n#", *rows), "line")
    plot = plot_of(chart)
    assert [(b - a) / 86_400 for a, b in pairwise(plot.xs)] == [31, 29, 31, 61]
    assert [text for _, text in date_axis(plot.xs, 3).ticks] == ["2024-01", "2024-03", "2024-05"]
    lines = [each for each in shapes(chart, "path") if each.get("stroke") == LIGHT.series[0]]
    assert len(lines) == 2 and plot.note == "1 row with a missing value not drawn."


def test_bars_start_at_zero_and_are_as_long_as_their_values():
    _, up, down = shapes(chart_of(table_of("a n#", ("x", 100), ("y", -25)), "bar"), "rect")
    (top, tall), (zero, short) = ((float(r.get("y")), float(r.get("height"))) for r in (up, down))
    assert (top + tall, tall / short) == pytest.approx((zero, 4), rel=0.01)


@pytest.mark.parametrize("kind", KINDS)
def test_series_differ_without_their_colours(kind):
    def grey(at):
        values = [5 if n == at else None for n in range(8)]
        chart = Chart(kind, table_of("a" + " n#" * 8, ("x", *values)))
        last = drawn(chart).svg.rpartition(f'fill="{LIGHT.series[at]}"')[2]
        return re.sub(r"#\w+|<text.*?</text>", "", last)

    assert len({grey(at) for at in range(8)}) == 8


@settings(max_examples=120)
@given(st.sampled_from(KINDS), TABLES, st.sampled_from([300, 720]))
@example("line", table_of("x# y#", (1e100, 5e-324), (-1e100, 0)), 300)
@example("line", table_of("x# y#", (1e15, 1), (1e15 + 0.125, 1 + 2e-16)), 300)
@example("line", table_of("x@ y#", ("0002-01-01", 1), ("9998-12-31", 2)), 300)
@example("bar", table_of("x y#", ("鱻" * 900, 1), ("</text>\0&", -2)), 300)
def test_any_table_gives_a_drawing_that_holds_all_its_text(kind, table, width):
    chart = Chart(kind, table, "<script>" * 30)
    picture = drawn(chart, width=width)
    for shape in ElementTree.fromstring(picture.svg).iter():
        assert not re.search("nan|inf", " ".join(shape.attrib.values()))
        if shape.tag.endswith("text"):
            length = width_of(shape.text or "", float(shape.get("font-size")))
            share = {"start": 0, "middle": 0.5, "end": 1}[shape.get("text-anchor")]
            start = float(shape.get("x")) - share * length
            assert -1 <= start <= width - length + 1 and 0 < float(shape.get("y")) < picture.height
    try:
        assert drawn(chart_of(table, kind)).height
    except HomespunError as error:
        assert error.failure.remedy
