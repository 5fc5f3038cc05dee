"""What floats over an XLSX sheet: comments, check boxes, text boxes, charts and pictures."""

import re
from collections.abc import Iterator

from desktop.documents.formats.office.parts import Element, tag
from desktop.documents.formats.sheets import activex
from desktop.documents.formats.sheets.cell_text import runs_text
from desktop.documents.formats.sheets.cells import CheckBox, Comment, Font, Run, Sheet, area_at
from desktop.documents.formats.sheets.package import Package, attributes, is_on
from desktop.documents.formats.sheets.xlsx_styles import rich_text
from desktop.documents.formats.symbols import box

_GRAPHICS = {"chart": "chart", "chartex": "chart", "diagram": "diagram"}
_BOXES = ("Checkbox", "CheckBox", "Radio")
_REFILLING = ("table", "pivotTable", "image")
_ROW_PIXELS = 20  # the usual height


def add_floating(
    sheet: Sheet,
    package: Package,
    parts: dict[str, tuple[str, str]],
    controls: dict[str, str],
    people: dict[str, str],
) -> None:
    """`controls` has the relationship of each control, by the number of its shape."""
    notes: list[Comment] = []
    ticks: list[bool] = []
    states = {
        shape: _activex_state(package, *parts[n]) for shape, n in controls.items() if n in parts
    }
    for kind, path in dict.fromkeys(parts.values()):
        if kind == "comments":
            notes += _notes(package.xml(path))
        elif kind == "threadedComment":
            sheet.comments += _threads(package.xml(path), people)
        elif kind == "drawing":
            _add_drawing(sheet, package.xml(path))
        elif kind == "vmlDrawing":
            _add_controls(sheet, package.xml(path), states)
        elif kind == "ctrlProp" and (control := package.xml(path)).get("objectType") in _BOXES:
            ticks.append(control.get("checked") == "Checked")
        elif kind == "oleObject" and (name := package.embedded_name(path)):
            sheet.embedded.append(name)
        elif kind in ("oleObject", "package"):
            sheet.unread["embedded file"] += 1
    sheet.has_known_fills &= not any(kind in _REFILLING for kind, _ in parts.values())
    boxes = sheet.check_boxes
    if not any(kind == "vmlDrawing" for kind, _ in parts.values()):
        sheet.unread["form control"] += len(controls)
    elif len(ticks) == len(boxes) and not any(each.is_ticked for each in boxes):
        # LibreOffice leaves the ticks out of the shapes, and links the two only by their order.
        boxes[:] = [each._replace(is_ticked=tick) for each, tick in zip(boxes, ticks, strict=True)]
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
        name = tag(child)
        if name == "AlternateContent":
            if child.find("{*}Fallback/*") is None and child.find(".//{*}sp") is not None:
                continue  # the twin of a control
            # Excel's fallback for an equation is its linear form.
            branch = "Choice" if child.find(".//{*}oMath") is None else "Fallback"
            for chosen in child.findall(f"{{*}}{branch}")[:1]:
                _add_drawing(sheet, chosen)
        elif name == "pic":
            sheet.unread["picture"] += 1
        elif name == "contentPart":
            sheet.unread["ink drawing"] += 1
        elif name == "graphicData":
            sheet.unread[_GRAPHICS.get(child.get("uri", "").rpartition("/")[2], "drawing")] += 1
        elif name == "sp":
            _add_shape(sheet, child)
        else:
            _add_drawing(sheet, child)


def _add_shape(sheet: Sheet, shape: Element) -> None:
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


def _activex_state(package: Package, kind: str, path: str) -> tuple[bool, str] | None:
    """Excel stores it in binary, or as a list of properties."""
    if kind != "control":
        return None
    if (binary := package.related(path, "activeXControlBinary")) in package:
        return activex.check_box(package.read(binary))
    root = package.xml(path)
    if attributes(root).get("classid", "").strip("{}").lower() not in map(str, activex.CLASSES):
        return None
    values = {
        each.get("name"): each.get("value", "")
        for each in map(attributes, root.iterfind("{*}ocxPr"))
    }
    return values.get("Value") == "1", values.get("Caption", "")


def _add_controls(sheet: Sheet, root: Element, states: dict[str, tuple[bool, str] | None]) -> None:
    for shape in root.iter("{*}shape"):
        if (control := shape.find("{*}ClientData")) is None:
            continue
        own, kind = attributes(shape), control.get("ObjectType")
        number = own.get("spid", own.get("id", "")).rpartition("s")[2]
        if kind == "Note" or (kind == "Pict" and number not in states):
            continue
        state = states.get(number)
        if kind in _BOXES:
            label = "".join(text for each in shape.iter("{*}textbox") for text in each.itertext())
            state = control.findtext("{*}Checked", "").strip() == "1", label
        anchor = list(map(int, re.findall(r"-?\d{1,9}", control.findtext("{*}Anchor", ""))))
        if re.search(r"visibility:\s*hidden", own.get("style", "")):
            sheet.unread["hidden shape"] += 1
        elif state and len(anchor) == 8:
            # A box often starts a little above its row, so go by its middle.
            top, bottom = (anchor[n] + min(anchor[n + 1] / _ROW_PIXELS, 0.99) for n in (2, 6))
            sheet.check_boxes.append(CheckBox(int((top + bottom) / 2), max(anchor[0], 0), *state))
        elif state and state[1].strip():  # one in a group has no cell of its own
            sheet.text_boxes.append(" ".join([box(state[0]), *state[1].split()]))
        else:
            sheet.unread["form control"] += 1
