from hypothesis import given
from hypothesis import strategies as st

from desktop.documents import chunking
from desktop.store.attachments import Section


@given(
    st.lists(st.sampled_from(["word ", "\n", "\n\n", ". ", "東京" * 99, "x" * 700]), max_size=30)
)
def test_passages_lose_nothing_and_know_their_lines(pieces):
    text = "".join(pieces)
    found = list(chunking.passages([Section(text)]))
    assert "".join("".join(each.text for each in found).split()) == "".join(text.split())
    for each in found:
        first, _, last = each.place.split()[1].partition("–")
        assert each.text.strip() in "\n".join(text.split("\n")[int(first) - 1 : int(last or first)])
        assert len(each.text) <= 1100
