import random

import pytest

from tests.support.pdfs import made, rule, text
from tests.support.reading import read

HEADER = ["Date", "Detail", "Paid in", "Paid out"]
EDGES = [40, 120, 280, 380, 480]


def lines_of(*pages, **options):
    sections = read("a.pdf", made(*pages, **options)).sections
    return [line for section in sections for line in section.text.splitlines()[1:-1]]


def as_text(rows):
    return [" | ".join(row).rstrip() for row in rows]


def table(rows, is_right=True, walls=False, floors=()):
    content, bottom = "", 514 - 20 * len(rows)
    for n, row in enumerate(rows):
        for column, cell in enumerate(row):
            x = EDGES[column] + 5
            if is_right and cell[-3:-2] == ".":
                x = EDGES[column + 1] - 5 - 5.56 * (len(cell) - 0.5)
            content += text(x, 500 - 20 * n, cell) * bool(cell)
    content += "".join(rule(x, 514, x, bottom) for x in EDGES) * walls
    return content + "".join(rule(40, 514 - 20 * n, 480, 514 - 20 * n) for n in floors)


@pytest.mark.parametrize("seed", range(40))
def test_each_amount_keeps_its_column(seed):
    chance = random.Random(seed)
    rows = [HEADER]
    for day in range(1, chance.randint(3, 9)):
        amounts = chance.sample([f"{chance.randrange(10 ** chance.randint(1, 5))}.50", ""], 2)
        rows.append([f"{day} May", chance.choice(["Rent", "Rope and tar", ""]), *amounts])
    floors = chance.choice([(), (0, 1, len(rows)), range(len(rows) + 1)])
    walls = bool(floors) and chance.random() < 0.5
    assert lines_of(table(rows, chance.random() < 0.5, walls, floors)) == as_text(rows)


@pytest.mark.parametrize("count", [1, 3])
def test_a_table_keeps_its_columns_over_the_page(count):
    first = [HEADER, ["1 May", "Pay", "250.00", ""], ["2 May", "Rent", "", "90.00"]]
    rest = [[f"{day} May", "Rope", "", "7.00"] for day in range(3, 3 + count)]
    found = lines_of(table(first) + text(290, 30, "Page 1"), table(rest))
    assert found == [*as_text(first), "Page 1", *as_text(rest)]


def test_a_wrapped_cell_stays_in_its_row():
    rows = [HEADER, ["1 May", "Rope for the", "", "7.00"]]
    content = table(rows) + text(125, 469, "north jetty")
    content += text(45, 450, "2 May") + text(125, 450, "Pay") + text(355, 450, "9.00")
    assert lines_of(content)[1:] == [
        "1 May | Rope for the north jetty |  | 7.00",
        "2 May | Pay | 9.00 |",
    ]


LEFT = [f"and the left column runs on in line {n} of its" for n in range(6)]
RIGHT = [f"while the right one has its own line {n} to" for n in range(6)]


@pytest.mark.parametrize("is_by_line", [True, False])
@pytest.mark.parametrize("is_framed", [True, False])
def test_columns_of_prose_are_read_one_after_the_other(is_by_line, is_framed):
    places = [(x, n) for x in (50, 300) for n in range(6)]
    places.sort(key=lambda place: place[is_by_line])
    content = "".join(text(x, 500 - 12 * n, (LEFT if x == 50 else RIGHT)[n]) for x, n in places)
    frame = "40 420 500 100 re S " + rule(290, 420, 290, 520)
    assert lines_of(content + frame * is_framed) == LEFT + RIGHT


@pytest.mark.parametrize("markers", [["1.", "2.", "3."], ["•"] * 3, ["(a)", "(b)", "(c)"]])
def test_a_list_is_not_a_table(markers):
    content = table([[marker, "Buy rope"] for marker in markers])
    assert lines_of(content) == [f"{marker} Buy rope" for marker in markers]


def test_a_tagged_table_needs_no_rules_or_gaps():
    cells = [(50, 500, "Item"), (75, 500, "In"), (90, 500, "Out"), (50, 488, "Tar"), (90, 488, "7")]
    content = "".join(f"/P<</MCID {n}>>BDC {text(*cell)} EMC " for n, cell in enumerate(cells))
    parents = "14 0 R 15 0 R 16 0 R 17 0 R 19 0 R"
    objects = [
        f"<</Type/StructTreeRoot/K[11 0 R]/ParentTree<</Nums[0[{parents}]]>>>>",
        "<</S/Table/P 10 0 R/K[12 0 R 13 0 R]>>",
        "<</S/TR/P 11 0 R/K[14 0 R 15 0 R 16 0 R]>>",
        "<</S/TR/P 11 0 R/K[17 0 R 18 0 R 19 0 R]>>",
        *(
            f"<</S/TD/P {12 + n // 3} 0 R/Pg 100 0 R/K[{k}]>>"
            for n, k in enumerate([0, 1, 2, 3, "", 4])
        ),
    ]
    tags = {
        "catalog": "/MarkInfo<</Marked true>>/StructTreeRoot 10 0 R",
        "page": "/StructParents 0",
    }
    assert lines_of(content, objects=objects, **tags) == ["Item | In | Out", "Tar |  | 7"]


def by_column(rows):
    cells = ((column, n) for column in range(len(rows[0])) for n in range(len(rows)))
    return "".join(text(50 + 120 * c, 500 - 20 * n, rows[n][c]) for c, n in cells if rows[n][c])


def test_figures_drawn_column_by_column_are_a_table_and_an_index_is_not():
    rows = [
        HEADER,
        *([f"{n} May", "Pay", "1.00" * (n % 2), "2.00" * (1 - n % 2)] for n in range(18)),
    ]
    assert lines_of(by_column(rows)) == as_text(rows)
    index = [[f"Anchor, {n}", f"Rope, {n}"] for n in range(18)]
    assert lines_of(by_column(index)) == [row[column] for column in (0, 1) for row in index]
