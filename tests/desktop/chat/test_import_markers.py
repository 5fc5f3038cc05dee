"""The words in ChatGPT's markers come along."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from desktop.chat.transfer.chatgpt_markers import in_words
from tests.support.exports import bring, outline
from tests.support.reading import INPUTS


def marker(*fields):
    return "\ue200" + "\ue202".join(fields) + "\ue201"


def test_names_are_kept(app):
    bring(app.chats, INPUTS / "chatgpt-entities-a.json")
    reply = outline(app.chats, "Where to sail")[1][-1]
    assert reply.strip() == "Start in Bergen and end in Tromso."


@pytest.mark.parametrize(
    ("fields", "reference", "shown"),
    [
        (["entity", f'["city", "Troms\\u00f8", "{"far " * 200}"]'], {}, "Tromsø"),
        (["entity", '["book", "The "Sea" Wolf", 0]'], {}, 'The "Sea" Wolf'),
        (["entity", "Bergen"], {}, "Bergen"),
        (["product_entity", '["turn0product1","Kettle"]'], {"alt": "[Kettle]()"}, "Kettle"),
        (["products", '{"selections":[["turn0product1","A"],["t","B"]]}'], {}, "\n- A\n- B\n"),
        (["url", "A [site]", "https://a.test/(x)"], {}, "[A (site)](https://a.test/%28x%29)"),
        (["url", "Local", "file:///x"], {}, "Local"),
        (["link_title", "Map", "turn0search1"], {"url": "https://a.test"}, "[Map](https://a.test)"),
        (["video", "How to tack", "turn0youtube1"], {}, "How to tack"),
        (["video", "1984", "turn0youtube1"], {}, "1984"),
        (["navlist", "News", "turn0news1,turn0news2"], {}, "News"),
        (
            ["navlist", "News", "turn0news1"],
            {"alt": "- [A](https://a.test)"},
            "- [A](https://a.test)",
        ),
        (["genui", r'{"math_block_widget_v2":{"content":"\\pi"}}'], {}, r"$$\pi$$"),
        (["genui", r'{"math_block_widget_v2":{"content":"\frac12"}}'], {}, r"$$\frac12$$"),
        (["genui", '{"weather_widget":{"id":1}}'], {}, "[Not imported: weather widget]"),
        (["finance", "turn0finance0"], {}, "[Not imported: finance]"),
        (["image_group", '{"query":["fjord","quay"]}'], {}, "[Images: fjord, quay]"),
        (["cite", "turn0search1"], {"alt": "([A](https://a.test))"}, "([A](https://a.test))"),
        (["filecite", "turn0file0", "L1-L5"], {"name": "log.pdf"}, "(log.pdf)"),
        (["cite", "turn0search1", "turn0news2"], {}, ""),
    ],
)
def test_each_kind(fields, reference, shown):
    references = [{"matched_text": " ", "alt": ""}, {"matched_text": marker(*fields), **reference}]
    assert in_words(f"a {marker(*fields)} b", references) == f"a {shown} b"


def test_a_cut_marker_and_the_brackets_of_a_citation_go():
    assert in_words('\ue203Six\ue204\ue206 in \ue200entity\ue202["ci', None) == "Six in "


@given(st.lists(st.sampled_from([*'\ue200\ue201\ue202[]{}",\n', "entity", "url", '"\\ud83d"'])))
def test_no_marker_is_left(pieces):
    assert not {*"\ue200\ue201\ue202\ud83d"} & set(in_words("".join(pieces), None))
