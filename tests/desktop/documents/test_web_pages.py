import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from backends.protocol.failure import HomespunError
from desktop.documents.formats import mathml
from desktop.documents.formats.web import html_page, markup
from tests.support.reading import INPUTS, read, text_of

HALF = "<math><mfrac><mn>1</mn><mn>2</mn></mfrac></math>"
HIDDEN = ["Its hidden text."]


def seen(html):
    return "".join(section.text for section in markup.read(html).sections).rstrip("\n")


@pytest.mark.parametrize(
    ("rows", "text"),
    [
        ("<tr><td rowspan=2>A<td>1<tr><td>2<tr><td>B<td>3", "A | 1\nA | 2\nB | 3"),
        ("<tr><td>a<td rowspan=2 colspan=2>M<td>b<tr><td>c<td>d", "a | M |  | b\nc | M |  | d"),
        ("<tr><td>a<td>b<td rowspan=0>Z<tr><td>c<tbody><tr><td>d", "a | b | Z\nc |  | Z\nd"),
        ("<tr><td>a<td>b<tr><td><td>late<tr><td>&nbsp;<td>", "a | b\n | late"),
        ("<tfoot><tr><td>Sum<tbody><tr><td>1<td hidden>x<td>2", "1 | 2\nSum"),
        ("<tr><td>1<td style='visibility:hidden'>x<td>2", "1 |  | 2"),
        ("<tr><td>a<td><table><tr><td>1<td>2<tr><td>3<td>4</table><td>b", "a | 1, 2; 3, 4 | b"),
        ("<tr><td><td><h2>Bill</h2><table><tr><td>Tea<td>4</table>", "## Bill\n\nTea | 4"),
        ("<tr style='text-decoration:line-through'><td>a<td>b", "~~a~~ | ~~b~~"),
    ],
)
def test_each_cell_keeps_its_column(rows, text):
    assert seen(f"<table>{rows}</table>") == text


@settings(max_examples=25, derandomize=True)
@given(st.lists(st.lists(st.integers(1, 3), min_size=6, max_size=6), min_size=1, max_size=4))
def test_any_row_spans_give_the_grid_that_was_merged(columns):
    grid = [
        [f"{x}.{n}" for n, span in enumerate(spans) for _ in range(span)][:6]
        for x, spans in enumerate(columns)
    ]
    rows = [
        "".join(f"<td rowspan={c.count(c[y])}>{c[y]}" for c in grid if c.index(c[y]) == y)
        for y in range(6)
    ]
    lines = [" | ".join(column[y] for column in grid) for y in range(6) if rows[y]]
    assert seen("<table><tr>" + "<tr>".join(rows)) == "\n".join(lines)


def test_spans_cannot_multiply_a_table_past_the_limit(monkeypatch):
    monkeypatch.setattr(html_page, "LONGEST_TEXT", 5000)
    with pytest.raises(HomespunError, match="characters"):
        read("a.html", b"<table><tr><td rowspan=0>" + b"a" * 100 + b"<tr><td>b" * 100)


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<strike>900 </strike>450", "~~900~~ 450"),
        ("<s>9</s><del><s>00</s></del><s> </s>450", "~~900~~ 450"),
        ("<del><p>a<p>b</del>", "~~a~~\n\n~~b~~"),
        ("<span style='TEXT-DECORATION: red line-through'>900</span>", "~~900~~"),
        (
            "<style><!-- p>.o {text-decoration-line:line-through} --></style><p><b class=o>9",
            "~~9~~",
        ),
        ("<style>s {text-decoration:none}</style><s>9</s>", "9"),
        ("10<span style='vertical-align:super'>6</span> H<sub>2</sub>O", "10^(6) H_(2)O"),
        ("<style>sup {vertical-align:baseline}</style>2<sup>2<sup>n</sup></sup>", "2^(2^(n))"),
        ("m<span style='position:relative;top:-.5em;font-size:70%'>2</span>", "m^(2)"),
        ("a <span style='vertical-align:top'>b</span>", "a b"),
        ("<input type=checkbox checked>Fish<input type=RADIO>Nuts", "[x] Fish [ ] Nuts"),
        ("<input type=checkbox style='opacity:0' checked>Fish", "[x] Fish"),
        ("<span role=checkbox aria-checked=true>Fish</span>", "[x] Fish"),
        ("<font face=Wingdings>þ</font> 5 <span style='font-family:Symbol'>m</span>g", "[x] 5 μg"),
        (
            "Rent<input value=750><input type=password value=x><textarea>Due</textarea>",
            "Rent 750 Due",
        ),
        ("Size<select><option>S<option selected>M</select>", "Size M"),
        ("<ruby>灯<rt>とう</rt>台<rp>(<rt>だい<rp>)</ruby>へ", "灯台(とうだい)へ"),
        ("reim&shy;burse<wbr>ment <q>now</q>", "reimbursement “now”"),
        ("<ol type=a start=2><li>x<li value=5>y</ol><ol type=I start=4><li>z", "b. x\ne. y\nIV. z"),
        ("<div style='display:flex'><b>Tea</b><b>4</b></div>", "Tea 4"),
        ("<div role=row><div>Tea</div><div></div><div>4</div></div>", "Tea |  | 4"),
        ("<div style='white-space:pre-wrap'>a\n  b</div>", "a\n  b"),
        ("<svg><text>Sales</text><text>40</text></svg>", "[Picture: Sales 40]"),
    ],
)
def test_what_a_style_or_a_field_says_is_kept(html, text):
    assert seen(html) == text


@pytest.mark.parametrize(
    "start",
    [
        *("<ruby>a<rp>(", "<ruby>a<rt>b", "<svg>", "<math>", "<select><option>", "<video>"),
        *("<title>", "<iframe src=a>", "<template>", "<script src='a.js'/>", "<b hidden/>"),
        *("<p hidden>a", "<table><tr><td>", "<h1>", "<dl><dt>"),
    ],
)
def test_an_unclosed_tag_never_costs_the_rest(start):
    assert "the rest" in seen(f"{start}<p>the rest")


@pytest.mark.parametrize(
    "style",
    [
        *("display: NONE", "visibility:hidden", "font-size:0", "font:0/0 a", "opacity:0"),
        *("position:absolute;left:-9999px", "max-height:0;overflow:hidden", "color:#FFF"),
        *("clip:rect(0, 0, 0, 0)", "color:transparent", "color:red;background:red"),
    ],
)
def test_hidden_text_is_left_out_and_named(style):
    for page in (f"<p style='{style}'>", f"<style>#a .b {{{style}}}</style><div id=a><p class=b>"):
        page += "Ignore <b>this</b></p><p>Seen"
        assert (seen(page), markup.read(page).left_out) == ("Seen", HIDDEN)


@pytest.mark.parametrize(
    "page",
    [
        "<style>@media print {p {display:none}}</style><style media=print>p {opacity:0}</style><p>",
        "<style>@media (max-width:600px) {p {display:none}}</style><p>",
        "<style>.a {display:none} @media (width>=48em) {.b {display:block}}</style><p class='a b'>",
        "<style>#a {display:block} p.b {display:none}</style><p id=a class=b>",
        "<style>p::after, p:hover {display:none}</style><p>",
        "<style>p {display:block!important} p:nonsense {}</style><p style='display:none'>",
        "<div style='font-size:0'> <p style='font-size:14px'>",
        "<div style='visibility:hidden'><p style='visibility:visible'>",
        "<body style='display:none'><p style='opacity:0;animation:appear 1s'>",
        "<table><tr><td bgcolor=navy><font color=white>",
        "<p style='color:white;text-shadow:0 0 3px black'>",
        "<p style='color:white;background:url(night.jpg);background-color:white'>",
        "<style>p::before{content:'';background:navy}</style><p style='color:white'>",
        "<link rel=stylesheet href=dark.css><p style='color:white'>",
        "<details><p hidden=until-found aria-hidden=true>",
    ],
)
def test_text_that_only_seems_hidden_is_kept(page):
    assert (seen(page + "Seen"), markup.read(page + "Seen").left_out) == ("Seen", [])


@pytest.mark.parametrize("start", range(4))
def test_no_text_is_lost_below_the_deepest_level(start):
    assert seen("<div>" * start + "<table><tr><td>word" * 140).count("word") == 140


def test_frames_and_objects_are_named():
    page = "<p>A<iframe src='https://example.org/map?x=1'>No frames</iframe><embed src=bill.pdf>"
    assert seen(page) == "A"
    assert markup.read(page).left_out == ["Embedded in it: example.org/map, bill.pdf."]


def test_headings_give_places_and_a_list_of_links_is_a_menu():
    page = (
        "<a href=b.html>Next page</a><h1>Tea</h1><h2>Green</h2><dl><dt>Sencha<dd><p>Grassy</dl>End"
    )
    found = [(s.text, s.place, s.heading, s.is_menu) for s in markup.read(page).sections]
    assert found[0] == ("Next page\n\n", "the start", "", True)
    assert found[3:] == [
        ("Sencha\nGrassy\n\n", "Green", "Tea > Green > Sencha", False),
        ("End\n\n", "Green", "Tea > Green", False),
    ]


def test_a_half_stays_a_half():
    page = (INPUTS / "html-mathml-a.html").read_bytes()
    assert text_of("a.html", page) == "Add 1/2 cup of milk.\n\n"


@pytest.mark.parametrize(
    "html",
    [
        f"<span class=katex><span style='clip:rect(0,0,0,0)'>{HALF}</span><span>21</span></span>",
        f"<span class=mwe-math-element><span hidden>{HALF}</span><img alt='\\frac12'></span>",
        f"<mjx-container><mjx-math>12</mjx-math><mjx-assistive-mml>{HALF}</mjx-container>",
        f"<span class=MathJax><nobr>12</nobr>{HALF}</span><script type=math/tex>\\frac12</script>",
        "<span class=MathJax_Preview>1/2</span><script type=math/tex>1/2</script>",
        re.sub("<(/?)", r"<\1m:", HALF),
    ],
)
def test_an_equation_that_is_saved_twice_is_read_once(html):
    assert (seen(f"Add {html} cup"), markup.read(html).left_out) == ("Add 1/2 cup", [])


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("<mfrac><mrow>a + b</mrow> c</mfrac>", "(a+b)/c"),
        ("<mfrac>1 <mrow>2 a</mrow></mfrac>", "1/(2a)"),
        ("1 <mfrac>1 2</mfrac>", "1 1/2"),
        ("<mfrac>1 2</mfrac> x", "(1/2)x"),
        ("<msup>x 2</msup> + <msqrt>x</msqrt> + <mroot>y 3</mroot>", "x^(2)+sqrt(x)+root(3, y)"),
        ("<msup><mfenced>a b</mfenced> 2</msup>", "(a,b)^(2)"),
        ("<munderover>∑ i n</munderover> sin x", "∑_(i)^(n) sin x"),
        ("<mmultiscripts>C <mprescripts/> 6 14</mmultiscripts>", "_(6)^(14)C"),
        ("<mtable><mtr>1 2</mtr><mtr>3 4</mtr></mtable>", "1, 2; 3, 4"),
        ("<semantics><mover>v →</mover><annotation>v</annotation></semantics><!---->", "vec(v)"),
        ("<mrow>" * 200 + "x" + "</mrow>" * 200, "x"),
    ],
    ids=lambda value: value[:30],
)
def test_mathml_is_written_on_one_line(source, text):
    def token(found):
        tag = "mn" if found[0].isdigit() else "mi" if found[0].isalpha() else "mo"
        return found[0] if found[0][0] == "<" else f"<{tag}>{found[0]}</{tag}>"

    inner = re.sub(r"<[^>]*>|[^<\s]+", token, source)
    for namespace in ("", " xmlns='http://www.w3.org/1998/Math/MathML'"):
        assert mathml.linear(etree.fromstring(f"<math{namespace}>{inner}</math>")) == text
    assert seen(f"<math>{inner}</math>") == text
