import pytest

from tests.support.office import relations, root, strict, zipped
from tests.support.reading import INPUTS, read, text_of


def words(text):
    return f"<a:p><a:r><a:t>{text}</a:t></a:r></a:p>"


def shape(paragraphs, holder="", attributes=""):
    about = f"<p:nvSpPr><p:cNvPr {attributes}/><p:nvPr>{holder}</p:nvPr></p:nvSpPr>"
    return f"<p:sp>{about}<p:txBody>{paragraphs}</p:txBody></p:sp>"


def graphic(inner):
    data = f"<a:graphic><a:graphicData>{inner}</a:graphicData></a:graphic>"
    return f"<p:graphicFrame>{data}</p:graphicFrame>"


def page(shapes):
    return f"<p:cSld><p:spTree>{shapes}</p:spTree></p:cSld>"


def deck(shapes, **parts):
    targets = relations({"slide": "slide.xml"} | {kind: f"/ppt/{kind}.xml" for kind in parts})
    slides = '<p:sldIdLst><p:sldId id="256" r:id="slide"/></p:sldIdLst>'
    return zipped(
        {
            "[Content_Types].xml": "<Types/>",
            "ppt/presentation.xml": root("p:presentation", slides),
            "ppt/slide.xml": root("p:sld", page(shapes)),
            "ppt/_rels/presentation.xml.rels": targets,
            "ppt/_rels/slide.xml.rels": targets,
            **{f"ppt/{kind}.xml": root("p:part", xml) for kind, xml in parts.items()},
        }
    )


def lines(data):
    return text_of("a.pptx", data).strip().split("\n")[1:]


@pytest.mark.parametrize("saved_as", [bytes, strict])
def test_a_box_with_an_equation(saved_as):
    assert lines(saved_as((INPUTS / "pptx-box-with-equation-a.pptx").read_bytes())) == [
        "Pendulums",
        "- The period follows from T=2π√(L/g)",
        "- Doubling the mass changes nothing.",
        "- The quiz is on Friday.",
    ]


def test_old_and_modern_comments():
    reply = f'<p:reply authorId="b"><p:txBody>{words("Done")}</p:txBody></p:reply>'
    modern = f"<p:replyLst>{reply}</p:replyLst><p:txBody>{words('Fix it')}</p:txBody>"
    data = deck(
        "",
        commentAuthors='<p:cmAuthor id="0" name="Editor"/>',
        authors='<p:author id="a" name="Chair"/><p:author id="b" name="Clerk"/>',
        comments1='<p:cm authorId="0"><p:text>Too long</p:text></p:cm>',
        comments2=f'<p:cm authorId="a">{modern}</p:cm>',
    )
    assert lines(data) == [
        "[Comment by Editor: Too long]",
        "[Comment by Chair: Fix it]",
        "[Comment by Clerk: Done]",
    ]


def test_the_title_comes_first_and_what_is_left_out_is_named():
    shapes = f"<p:grpSp>{shape(words('Inside'))}<p:pic/></p:grpSp>"
    shapes += shape(words("Answer"), attributes='hidden="1"')
    shapes += shape(words("1"), '<p:ph type="sldNum"/>')
    shapes += shape(words("Plan"), '<p:ph type="title"/>')
    shapes += graphic('<p:oleObj progId="AcroExch.Document.DC"><p:pic/></p:oleObj>')
    shapes += "<p:pic><p:nvPicPr><p:nvPr><a:videoFile/></p:nvPr></p:nvPicPr></p:pic>"
    layout = shape(words("Click to edit"), "<p:ph/>") + shape(words("Private"))
    data = deck(shapes, slideLayout=page(layout))
    assert lines(data) == ["Plan", "Inside", "Private"]
    assert read("a.pptx", data).left_out == [
        "1 picture or drawing inside it.",
        "Its hidden text.",
        "Embedded in it: 1 PDF file, 1 media clip.",
    ]


def test_boxes_as_bullets_and_as_symbols():
    def item(sign, text):
        bullet = f'<a:pPr><a:buFont typeface="Wingdings"/><a:buChar char="{sign}"/></a:pPr>'
        symbols = '<a:rPr><a:sym typeface="Wingdings"/></a:rPr>'
        return f"<a:p>{bullet}<a:r>{symbols}<a:t>{text}</a:t></a:r></a:p>"

    data = deck(shape(item("þ", "Dig") + item("¨", "Sow") + item("q", "Box \uf0fe")))
    assert lines(data) == ["[x] Dig", "[ ] Sow", "- Box [x]"]


def test_a_chart_keeps_its_dates_and_per_cent():
    def values(name, code, number):
        point = f'<c:pt idx="0"><c:v>{number}</c:v></c:pt>'
        return f"<c:{name}><c:formatCode>{code}</c:formatCode>{point}</c:{name}>"

    series = "<c:tx><c:v>Share</c:v></c:tx>" + values("cat", "m/d/yy", 45000)
    chart = f"<c:ser>{series}{values('val', '0%', 0.25)}</c:ser>"
    data = deck(graphic('<c:chart r:id="chart"/>'), chart=chart)
    assert lines(data) == ["[Chart]", " | Share", "2023-03-15 | 25%"]


def test_smart_art_is_an_outline():
    points = '<dgm:pt modelId="0" type="doc"/>' + "".join(
        f'<dgm:pt modelId="{key}"><dgm:t>{words(key)}</dgm:t></dgm:pt>'
        for key in ("Clerk", "Chair")
    )
    links = '<dgm:cxn srcId="0" destId="Chair"/><dgm:cxn srcId="Chair" destId="Clerk"/>'
    diagram = f"<dgm:ptLst>{points}</dgm:ptLst><dgm:cxnLst>{links}</dgm:cxnLst>"
    data = deck(graphic('<dgm:relIds r:dm="diagramData"/>'), diagramData=diagram)
    assert lines(data) == ["- Chair", "  - Clerk"]
