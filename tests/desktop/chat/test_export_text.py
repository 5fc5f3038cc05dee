"""In an export, text stays text, a reply keeps to its place, and a cut shows."""

import pypdfium2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import html
from markdown_it import MarkdownIt

from backends.protocol.failure import Failure
from backends.protocol.messages import AttachmentPart, CallPart, Message, ResultPart, TextPart
from desktop.chat.transfer.export import as_html, as_markdown
from desktop.store.records import ReplyDetails
from desktop.ui.history.pdf import as_pdf

DONE = ReplyDetails(finish_reason="stop")
RENDERERS = [MarkdownIt("commonmark"), MarkdownIt("commonmark").enable(["table", "strikethrough"])]
_MARKS = (
    "a _ __init__ * ** ` `` ``` ```` ~~~ ~~ \\ | $ # > - + = : --- === :-- 1. 2) &amp; &#35; [ ] "
    "<!-- --> <? <![CDATA[ <!X <b> <div <pre> <script> <textarea> </p> <http://a.test> "
    "[x] [x]: /url [a](b) ![a](b) |a|b| |-|-| 東京"
)
TEXT = st.lists(
    st.sampled_from(_MARKS.split())
    | st.sampled_from([" ", "\n", "\n", "\n\n", "\r", "\t", "    "]),
    max_size=14,
).map("".join)


@pytest.fixture
def chats(app):
    return app.chats


def saved(chats, question, reply, details=DONE, title="t", system="", sequel=None):
    chat = chats.create(title, system)
    question = Message.of("user", question) if isinstance(question, str) else question
    reply = Message.of("assistant", reply) if isinstance(reply, str) else reply
    (last,) = chats.add(chat.id, None, question)
    (last,) = chats.add(chat.id, last.id, reply, details=details)
    if sequel:
        chats.add(chat.id, last.id, Message.of("assistant", sequel), details=DONE)
    return chats.whole(chats.get(chat.id))


def pages(whole):
    text = as_markdown(whole)
    return [html.fragment_fromstring(each.render(text), "div") for each in RENDERERS]


def test_typed_markup_is_shown_and_still_readable(chats):
    whole = saved(chats, "use __init__ <!-- here\nor my_file & co. (2 > 1)", "**Yes**")
    assert as_markdown(whole) == (
        "# t\n\n## User\n\nuse \\_\\_init\\_\\_ \\<!-- here  \nor my_file & co. (2 > 1)\n\n"
        "## Assistant\n\n**Yes**\n"
    )


@pytest.mark.slow
@given(TEXT)
def test_text_stays_text_wherever_it_stands(chats, text):
    question = Message.of("user", text, after=(AttachmentPart(text, "document", "0"),))
    reply = Message("assistant", (CallPart("1", text, {}), ResultPart("1", text), TextPart("end")))
    details = ReplyDetails(f"m{text}", failure=Failure("input", f"It {text}", ""))
    shown = " ".join(text.split())
    for page in pages(saved(chats, question, reply, details, text, text)):
        assert {each.tag for each in page.iter()} <= {
            "div",
            "h1",
            "h2",
            "p",
            "br",
            "pre",
            "code",
            "em",
        }
        assert (len(page.findall("h2")), len(page.findall(".//em"))) == (2 + bool(text), 1)
        words = " ".join(page.text_content().split())
        start = f"{text} {'System' * bool(text)} {text} User Attached: {text} {text}"
        assert words.startswith(" ".join(f"{start} Assistant (m{text}) {text}".split()))
        assert words.endswith(f"{shown} end This reply was cut off. It {shown}".strip())


@pytest.mark.slow
@given(TEXT, TEXT)
def test_a_reply_can_neither_hide_nor_change_what_follows(chats, reasoning, text):
    whole = saved(chats, "q", Message.of("assistant", text, reasoning), sequel="[x] *end*")
    for renderer in RENDERERS:
        markdown = as_markdown(whole)
        tokens = [each for t in renderer.parse(markdown) for each in (t, *(t.children or ()))]
        assert not {"html_block", "html_inline", "image"} & {token.type for token in tokens}
        assert renderer.render(markdown).endswith("<h2>Assistant</h2>\n<p>[x] <em>end</em></p>\n")


@pytest.mark.parametrize(
    ("reply", "written"),
    [
        ("# A\n\n- `<b>` and **c**\n\n```html\n<!-- d\n[e]: f\n```\n\n    <g>", None),
        ("<https://a.test> [b](https://c.test), $d<e f$ and 1 < 2, \\<g>", None),
        ("a <!-- b `<!--` <br>", "a \\<!-- b `<!--` \\<br>"),
        ("````py\n```\n<b>", "````py\n```\n<b>\n````"),
        ("See [1].\n\n[1]: https://a.test", "See [1].\n\n\\[1]: https://a.test"),
        ("![a](https://a.test/b)", "\\![a](https://a.test/b)"),
        ("a|b\n-|-\n`c|<!--`", "a|b\n-|-\n`c|\\<!--`"),
        ("- " * 12 + "a", "```\n" + "- " * 12 + "a\n```"),
    ],
)
def test_a_reply_keeps_its_markdown(chats, reply, written):
    assert as_markdown(saved(chats, "q", reply)).endswith(f"Assistant\n\n{written or reply}\n")


@pytest.mark.parametrize(
    ("details", "why"),
    [
        (ReplyDetails(failure=Failure("input", "The <engine> died.", "")), "The <engine> died."),
        (ReplyDetails(), "It had not finished when it was last saved."),
        (ReplyDetails(finish_reason="cancelled"), "It was stopped."),
        (ReplyDetails(finish_reason="length"), "It hit the length limit."),
        (ReplyDetails(finish_reason="length", context_full=True), "The context was full."),
        (ReplyDetails(finish_reason="tool_calls"), "It got no further than its tool calls."),
        (DONE, None),
        (None, None),
    ],
)
def test_a_cut_shows_in_every_format(chats, qapp, details, why):
    whole = saved(chats, "q", "```\nhalf", details)
    with pypdfium2.PdfDocument(as_pdf(whole)) as pdf:
        printed = pdf[0].get_textpage().get_text_range()
    for text in (
        pages(whole)[0].text_content(),
        html.fromstring(as_html(whole)).text_content(),
        printed,
    ):
        ending = " ".join(text.rpartition("half")[2].split())
        assert ending == (f"This reply was cut off. {why}" if why else "")
