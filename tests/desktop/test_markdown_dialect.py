"""What models write and CommonMark misreads, in the window's blocks and in the exports alike."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import html

from desktop.markdown.blocks import GrowingMarkdown, split_blocks
from desktop.markdown.parser import to_html
from desktop.markdown.typeset import typeset
from tests.support.reading import INPUTS


def sample(name):
    return (INPUTS / f"reply-{name}-a.md").read_text("utf-8")


def found(text, path):
    """The text of the elements at `path`, on which an export, the blocks and a stream agree."""
    growing, blocks = GrowingMarkdown(), split_blocks(text)
    for end in range(1, len(text) + 1):
        growing.update(text[:end])
    assert growing.blocks == blocks
    window = "".join(block.content for block in blocks if block.language is None)
    pages = [html.fragment_fromstring(page, "div") for page in (window, to_html(text))]
    shown, exported = ([each.text_content() for each in page.xpath(path)] for page in pages)
    assert shown == exported
    return shown


@pytest.mark.parametrize(
    ("row", "cells"),
    [
        ("| `a || b` | ``c ` | d`` |", ["a || b", "c ` | d"]),
        ("| `|` | `a \\| b` |", ["|", "a | b"]),
        ("| $ |x| $ | \\(a|b\\) |", ["|x|", "a|b"]),
        ("| $$|x|$$ | \\[ a|b \\] |", ["|x|", "a|b"]),
        ("| ` | ` |", ["`", "`"]),
        ("| $ | $$ |", ["$", "$$"]),
        ("|$a|$b|", ["$a", "$b"]),
        ("| a | b | c |", ["a", "b | c"]),
        ("| a |", ["a", ""]),
        ("|| b |", ["", "b"]),
    ],
)
def test_cells(row, cells):
    assert found(f"| x | y |\n|---|---|\n{row}\n{row}", "//td") == cells * 2


def test_a_bar_in_code():
    assert found(sample("table-pipe-in-code"), "//td") == ["ls | wc -l", "Counts the files"]
    assert found("> `a|b` | c\n> --|--", "//th") == ["a|b", "c"]


@pytest.mark.parametrize("rule", ["| : | : |", "|::|:-|", "|---|", "|-|-|-|", "|—|—|", "|- -||"])
def test_a_sloppy_rule(rule):
    assert found(f"So:\n| a | b |\n{rule}\n| 1 | 2 |", "//th | //td") == ["a", "b", "1", "2"]


def test_br_breaks_a_line_and_is_the_only_html():
    assert found(sample("table-br"), "//td[br]") == ["Sweep\nMop"]
    text = "a<br/>b<BR />c<br>\nd `<br>` \\<br> <b>e</b> <br onclick=x>"
    assert found(text, "//p") == ["a\nb\nc\nd <br> <br> <b>e</b> <br onclick=x>"]
    assert len(found(text, "//br")) == 3


@pytest.mark.parametrize(
    ("text", "marked"),
    [
        (sample("cjk-bold"), ["注意："]),
        ("これは**「重要」**です。*（注）*と~~古い。~~新しい", ["「重要」", "（注）", "古い。"]),
        ("**스크립트(script)**는 **50%**를", ["스크립트(script)", "50%"]),
        ('用**`ls`**和**"引号"**的**注：**A', ["ls", '"引号"', "注："]),
        ("变量_名_称 a**(b)**c 乘 ** 方 ** 号", []),
    ],
)
def test_emphasis_beside_cjk_punctuation(text, marked):
    assert found(text, "//strong | //em | //s") == marked


@pytest.mark.parametrize("line", ["- b", "+ b", "=", "---", "# b", "> b", "1. b", "\n- b\n\nc\n"])
@pytest.mark.parametrize(
    ("before", "indent"), [("So:\n", ""), ("So: ", ""), ("1. So\n   ", "   "), ("> ", "> ")]
)
def test_a_formula_over_several_lines_is_one(line, before, indent):
    for opening, closing in (("$$\n", "\n$$"), ("\\[", "\\].")):
        text = before + f"{opening}a\n{line}\nz{closing}\nEnd".replace("\n", f"\n{indent}")
        assert found(text, "//formula[@display]") == [f"a\n{line}\nz"]


@pytest.mark.parametrize(
    ("text", "formulas"),
    [
        (sample("display-maths"), ["x = 1 + 2"]),
        ("It is \\[ 42 \\] or\n\\[43\\]\n\n\\[44\\]", ["42", "43", "44"]),
        ("$ x $ and $ E = mc^2 $, 其中$ \\pi $是 $y^2 $.", ["x", "E = mc^2", "\\pi", "y^2"]),
        ("the $n$th, 5 $\\mu$m, H$_2$O and $f'$s", ["n", "\\mu", "_2", "f'"]),
        (
            "So\n\\begin{align*}\na\n\n- b\n\\end{align*}",
            ["\\begin{align*}\na\n\n- b\n\\end{align*}"],
        ),
        ("A \\begin{bmatrix}1\\end{bmatrix}.", ["\\begin{bmatrix}1\\end{bmatrix}"]),
        ("$$\na\n$$ and $$\n- b\n$$", ["a", "- b"]),
        ("- So\n  $$\na\n- b\n  $$", ["a\n- b"]),
        ("$$\n\\text{if $x$}\n$$", ["\\text{if $x$}"]),
        ("$$\n\nThat was never closed.\n\n$$\nx\n$$", ["x"]),
        ("$$\n```\n$$\n```", []),
    ],
)
def test_formulas(text, formulas):
    assert found(text, "//formula") == formulas


@pytest.mark.parametrize(
    "text",
    [
        *("$HOME/$USER", "$PATH:$HOME/bin", "${a}${b}", "$(pwd)/$(date)", "$DIR/$*", "$a,$b"),
        *("$this->$name", "$USER@$HOST", "$A$1:$B$2", "$x = 1 and $y = 2", "$ ls\n$ cd"),
        *("5 $ et 6 $", "$ 5 + $ 6", "$ or $", "run $ make and then $ ls", "5 $ + 6 $"),
        *("$$ or $$$", "echo $$ and kill $$", "Cafe: $$\nBistro: $$", "\\begin{itemize}"),
    ],
)
def test_prices_and_variables_stay_text(text):
    assert found(text, "//p") == [text]


def test_what_no_link_shows_stays_in_sight():
    unused = "See\n\n[1]: https://a.test\n\n[^2]: Note\n\n[](https://b.test)"
    assert found(unused, "//p") == ["See", "[1]: https://a.test", "[^2]: Note", "https://b.test"]
    used = "[a] `[b]`\n\n[a]: https://a.test\n[a]: https://again.test\n[b]: https://b.test 'Bee'"
    assert html.fromstring(to_html(used)).text_content().split() == [
        *("a", "[b]", "[a]:", "https://again.test", "[b]:", "https://b.test", "Bee")
    ]
    assert split_blocks("```py a.py\nx\n```")[0].caption == "py a.py"
    assert "py a.py" in to_html("```py a.py\nx\n```")


_MARKS = [
    "|",
    "|\n|-|\n",
    "\n",
    "\n\n",
    "`",
    "$",
    "$$",
    "- ",
    "> ",
    "<br>",
    "**",
    "\\[",
    "\\]",
    " ",
]


@given(st.lists(st.sampled_from([*_MARKS, "{}", "\n[{}]: https://a.test\n", "\n```{} {}\n"])))
def test_no_word_vanishes(pieces):
    words = iter(range(1000))
    text = re.sub("{}", lambda _: f"w{next(words)}w", "".join(pieces))
    shown = "".join(block.caption + block.content for block in split_blocks(text))
    assert re.findall(r"w\d+w", shown) == re.findall(r"w\d+w", text)


@pytest.mark.parametrize("words", ["速度", "はやさ", "속도"])
def test_cjk_in_a_formula_is_drawn_in_the_viewers_font(words):
    svg = typeset(rf"\text{{{words}}} = x_{{{words}}}", True, 17, "black").svg
    assert "".join(re.findall("<text[^>]*>(.)", svg)) == words * 2


@pytest.mark.parametrize("words", ["سرعة", "מהירות", "गति", "ความเร็ว", "🙂"])
def test_other_scripts_that_the_font_lacks_are_left_as_source(words):
    assert typeset(rf"v = \text{{{words}}}", True, 17, "black") is None


@pytest.mark.parametrize("name", ["align", "gather*", "multline", "eqnarray", "flalign", "split"])
def test_an_environment_has_a_line_for_each_row(name):
    one, two = (
        typeset(rf"\begin{{{name}}}{rows}\label{{long}}\nonumber\end{{{name}}}", True, 17, "black")
        for rows in ("b", r"b\\b")
    )
    assert (two.height > 1.8 * one.height, two.width < 40) == (True, True)
