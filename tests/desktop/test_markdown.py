import re

import pytest
from hypothesis import given

from benchmarks.samples import code_reply, mixed_reply
from desktop.markdown import blocks
from desktop.markdown.blocks import GrowingMarkdown, split_blocks
from desktop.markdown.maths import with_formulas
from desktop.markdown.parser import to_html
from tests.support.markdown import MARKDOWN

LONG = {
    "mixed": mixed_reply(1500),
    "code": code_reply(600),
    "list": "".join(f"1. item {n}\n   - sub\n" for n in range(300)),
    "table": "| a | b |\n|---|--:|\n" + "".join(f"| {n} | **{n * n}** |\n" for n in range(600)),
    "one line": "A sentence with **bold. Words** in it. " * 800,
    "no spaces": "東" * 30000,
    "formulas": "So:\n$$\n\na\n\n- b\n\n+ c\n\n$$\n" * 100,
    "never closed": "$$\n\n" + "x\n\n" * 900,
    "no blank lines": "A line of a poem\n" * 2000,
}


@given(MARKDOWN)
def test_streamed_blocks_equal_the_whole(text):
    growing = GrowingMarkdown()
    for end in range(len(text) + 1):
        growing.update(text[:end])
    assert growing.blocks == split_blocks(text) or not text


@pytest.mark.parametrize("kind", LONG)
def test_a_long_text_streams_to_the_same_blocks_and_only_its_end_is_parsed(kind, monkeypatch):
    text, growing, parsed = LONG[kind], GrowingMarkdown(), []
    whole, parse = split_blocks(text), blocks.parser.block_tokens
    monkeypatch.setattr(
        blocks.parser,
        "block_tokens",
        lambda tail, links: parsed.append(len(tail)) or parse(tail, links),
    )
    for end in range(0, len(text) + 53, 53):
        growing.update(text[:end])
    assert growing.blocks == whole
    assert max(parsed) < 6100 > max(len(block.content) for block in whole)


@given(MARKDOWN)
def test_model_text_never_becomes_an_image_a_script_or_a_local_link(text):
    for page in (to_html(text), *(b.content for b in split_blocks(text) if b.language is None)):
        assert not re.search("<(img|script)|<formula>x", page)
        assert all(link.startswith("http://") for link in re.findall('<a href="(.*?)"', page))


@pytest.mark.parametrize(
    ("text", "formulas"),
    [
        (r"Tea is $3 and cake is $4.50; $y^2$; \(2z\)", ["y^2", "2z"]),
        ("From $5-$10, or 5$ and 6$, or US$ 7 ($8)", []),
        (r"`$a$` and \$b\$ and \[1\] and `$HOME`/$PATH", []),
        ("|5$|6$|\n|-|-|\n|$5|$6|", []),
        (r"$a_1 * b_2 * c < d$ and $2x$", ["a_1 * b_2 * c < d", "2x"]),
        ("So\n$$\na\n- b\n=\nc\n$$\nand", ["a\n- b\n=\nc"]),
        ("- item\n  \\[\n  x^2\n  \\]", ["x^2"]),
        (r"so \[ a = \frac{1}{2} \] and $$b$$", [r"a = \frac{1}{2}", "b"]),
        ("| $P(a|b)$ |\n|---|", ["P(a|b)"]),
    ],
)
def test_formulas_are_told_from_prices_and_code(text, formulas):
    found = []
    for block in split_blocks(text):
        with_formulas(block.content, lambda latex, _: found.append(latex) or "")
    assert found == formulas


def test_a_pipe_in_code_is_untouched_and_a_late_link_definition_counts():
    link, code = split_blocks("[a]\n\n```sh\necho $a|grep b$\n```\n\n[a]: https://a.test")
    assert (link.content, code.content) == (
        '<p><a href="https://a.test">a</a></p>',
        "echo $a|grep b$",
    )


@pytest.mark.parametrize(
    "text", ["> " * 5000 + "x", "- " * 5000 + "x", "[" * 20000, "$a " * 9000, "\\(" * 5000], ids=len
)
def test_absurd_nesting_still_shows_its_words(text):
    assert text[-1].strip() in "".join(block.content for block in split_blocks(text))
