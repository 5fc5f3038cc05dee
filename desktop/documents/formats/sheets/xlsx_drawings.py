"""What floats over an XLSX sheet: comments, check boxes, text boxes, charts and pictures."""

import re
from collections.abc import Iterable, Iterator

from desktop.documents.formats.sheets.cell_text import runs_text
from desktop.documents.formats.sheets.cells import CheckBox, Comment, Font, Run, Sheet, area_at
from desktop.documents.formats.sheets.package import (
    Element,
    Package,
    Relationship,
    is_on,
    tag_of,
    whole_number,
)
from desktop.documents.formats.sheets.xlsx_styles import rich_text

_UNREAD_PARTS = {
    "oleObject": "embedded file",
    "package": "embedded file",
    "control": "form control",
}
_GRAPHICS = {"chart": "chart", "chartex": "chart", "diagram": "diagram"}
_ROW_PIXELS = 20  # the usual height


def add_floating(
    sheet: Sheet, package: Package, parts: Iterable[Relationship], people: dict[str, str]
) -> None:
    notes: list[Comment] = []
    for kind, path in dict.fromkeys(parts):
        if kind == "comments":
            notes += _notes(package.tree(path))
        elif kind == "threadedComment":
            sheet.comments += _threads(package.tree(path), people)
        elif kind == "drawing":
            _add_drawing(sheet, package.tree(path))
        elif kind == "vmlDrawing":
            _add_controls(sheet, package.tree(path))
        elif kind in _UNREAD_PARTS:
            sheet.unread[_UNREAD_PARTS[kind]] += 1
    # Excel repeats each thread as a note, for its older versions.
    threaded = {comment[:2] for comment in sheet.comments}
    sheet.comments += (note for note in notes if note[:2] not in threaded)


def _notes(root: Element) -> Iterator[Comment]:
    authors = {str(n): each.text or "" for n, each in enumerate(root.iter("{*}author"))}
    for each in root.iter("{*}comment"):
        if area := area_at(each.get("ref", "")):
            text = runs_text(run for body in each.iterfind("{*}text") for run in rich_text(body))
            yield Comment(
                area.rows[0], area.columns[0], authors.get(each.get("authorId"), ""), text
            )


def _threads(root: Element, people: dict[str, str]) -> Iterator[Comment]:
    for each in root.iter("{*}threadedComment"):
        if area := area_at(each.get("ref", "")):
            author = people.get(each.get("personId"), "")
            yield Comment(area.rows[0], area.columns[0], author, each.findtext("{*}text", ""))


def _add_drawing(sheet: Sheet, element: Element) -> None:
    for child in element:
        tag = tag_of(child)
        if tag == "AlternateContent":
            # Excel's fallback for an equation is its linear form.
            branch = "Choice" if child.find(".//{*}oMath") is None else "Fallback"
            for chosen in child.findall(f"{{*}}{branch}")[:1]:
                _add_drawing(sheet, chosen)
        elif tag == "pic":
            sheet.unread["picture"] += 1
        elif tag == "contentPart":
            sheet.unread["ink drawing"] += 1
        elif tag == "graphicData":
            sheet.unread[_GRAPHICS.get(child.get("uri", "").rpartition("/")[2], "drawing")] += 1
        elif tag == "sp":
            _add_shape(sheet, child)
        else:
            _add_drawing(sheet, child)


def _add_shape(sheet: Sheet, shape: Element) -> None:
    if shape.find(".//{*}compatExt") is not None:
        return  # the twin of a control
    text = "\n".join(runs_text(_shape_runs(each)) for each in shape.iterfind("{*}txBody/{*}p"))
    if any(is_on(each.get("hidden")) for each in shape.iter("{*}cNvPr")):
        sheet.unread["hidden shape"] += bool(text.strip())
    else:
        sheet.text_boxes.append(text)


def _shape_runs(paragraph: Element) -> Iterator[Run]:
    for run in paragraph.iter("{*}r", "{*}fld", "{*}br"):
        look = {key: value for each in run.iterfind("{*}rPr") for key, value in each.items()}
        baseline = look.get("baseline", "").rstrip("0%")
        font = Font(
            look.get("strike", "noStrike") != "noStrike",
            "lowered" if baseline.startswith("-") else "raised" if baseline else "",
        )
        yield Run(run.findtext("{*}t", "\n"), font)


def _add_controls(sheet: Sheet, root: Element) -> None:
    for control in root.iter("{*}ClientData"):
        kind, shape = control.get("ObjectType"), control.getparent()
        anchor = [
            whole_number(n) for n in re.findall(r"\d{1,9}", control.findtext("{*}Anchor", ""))
        ]
        if kind in ("Note", "Pict") or shape is None:
            continue
        if re.search(r"visibility:\s*hidden", shape.get("style", "")):
            sheet.unread["hidden shape"] += 1
        elif kind in ("Checkbox", "Radio") and len(anchor) == 8:
            # A box often starts a little above its row, so go by its middle.
            top, bottom = (anchor[n] + min(anchor[n + 1] / _ROW_PIXELS, 0.99) for n in (2, 6))
            label = "".join(text for box in shape.iter("{*}textbox") for text in box.itertext())
            is_ticked = control.findtext("{*}Checked", "").strip() == "1"
            sheet.check_boxes.append(CheckBox(int((top + bottom) / 2), anchor[0], is_ticked, label))
        else:
            sheet.unread["form control"] += 1
