from hypothesis import given
from hypothesis import strategies as st

from desktop.documents.search import chunking
from desktop.store.attachments import Section

SENTENCE = "The keeper, Dr. 7, trimmed the lamp at 9.30 e.g. at dusk. "
PIECES = ["word ", "\n", "\n\n", ". ", "Title", "a | b\n", "東京" * 99, "x" * 700]


def cut(*sections, name="a.txt"):
    return list(chunking.passages(name, sections))


@given(st.lists(st.sampled_from(PIECES), max_size=30), st.sampled_from(["a.txt", "a.py"]))
def test_passages_lose_nothing_and_know_their_lines(pieces, name):
    text = "".join(pieces)
    found = cut(Section(text), name=name)
    assert "".join("".join(each.text for each in found).split()) == "".join(text.split())
    for each in found:
        first, _, last = each.place.split()[1].partition("–")
        assert each.text.strip() in "\n".join(text.split("\n")[int(first) - 1 : int(last or first)])
        assert len(each.text) <= chunking.LONGEST


def test_passages_end_with_a_paragraph_or_else_a_sentence():
    paragraphs = cut(Section(f"{SENTENCE * 10}\n\n" * 3))
    assert [each.text for each in paragraphs] == [(SENTENCE * 10).strip()] * 3
    sentences = cut(Section(SENTENCE * 33))
    assert all(each.text.startswith("The") and each.text.endswith("dusk.") for each in sentences)
    assert min(len(each.text) for each in sentences) > 200


def test_plain_text_shows_its_title_and_headings_but_code_does_not():
    body = SENTENCE * 5
    text = f"Lighthouse manual\n\n{body}\n\n2. The lamp\n\n{body * 4}\n\nFog\n---\n{body}"
    assert [each.heading.removeprefix("Lighthouse manual") for each in cut(Section(text))] == [
        *("", " > 2. The lamp", " > 2. The lamp", " > Fog")
    ]
    assert {each.heading for each in cut(Section(text), name="a.py")} == {""}


def test_later_rows_of_a_table_carry_its_header():
    table = "Doses:\nDrug | Child | Adult\n" + "".join(f"drug {n} | 1 | 2\n" for n in range(160))
    first, *later, after = cut(Section(f"{table}\n{SENTENCE * 25}", heading="Doses"))
    assert (first.heading, after.heading) == ("Doses", "Doses")
    assert [each.heading for each in later[:2]] == ["Doses > Drug | Child | Adult"] * 2


def test_short_entries_that_are_joined_keep_only_the_heading_that_they_share():
    entries = [Section(f"{t}\nIt is {t}.\n\n", "Terms", f"Terms > {t}") for t in ("up", "down")]
    assert [each.heading for each in cut(*entries)] == ["Terms"]
    pages = [Section(f"[Page {n}]\nShort.\n\n", f"page {n}") for n in (1, 2)]
    assert [each.place for each in cut(*pages)] == ["page 1", "page 2"]
