"""Rich Text Format, with tracked changes accepted."""

import re

from lxml import etree

from desktop.documents.formats import symbols
from desktop.documents.formats.office import contrast, embedded, fields, omml, runs
from desktop.documents.formats.office.draft import Draft, Paragraph, comment, flat
from desktop.documents.formats.office.parts import Element
from desktop.documents.formats.rtf.formatting import State, Styles
from desktop.documents.formats.rtf.groups import STAR, Fonts, Group, Word, parse
from desktop.documents.formats.rtf.story import Story
from desktop.store.attachments import Reading

# Tables of settings, and second copies for older programs.
_UNSEEN = {
    *("fonttbl", "colortbl", "stylesheet", "info", "listtable", "list", "listoverridetable"),
    *("nonshppict", "nonesttables", "shprslt", "mmathPict", "xe", "tc", "pn", "template"),
    *("ftnsep", "ftnsepc", "aftnsep", "aftnsepc", "fldinst", "sp", "revtbl"),
}
_STARRED_TEXT = {"shppict", "shpinst", "ud", "do"}
_MARGINS = {kind + pages for kind in ("header", "footer") for pages in ("", "l", "r", "f")}
# A page's colour, or a shape that text may lie over.
_BACKDROP = re.compile(rb"\\(background|shpfblwtxt1|shpfhdr1|shpwr[35]|do)\b")
_UNSET = 25  # a form field's result when its default holds


def read(name: str, data: bytes) -> Reading:
    return _Document(name, parse(name, data)).read(contrast.WHITE * (not _BACKDROP.search(data)))


class _Document:
    def __init__(self, name: str, root: Group) -> None:
        self._root, self._draft = root, Draft(name)
        self._fonts, self._styles = Fonts(root), Styles(root)
        self._author = ""
        self._switches: set[str] = set()

    def read(self, ground: str) -> Reading:
        return self._draft.document(self._apart(self._root, State(), ground))

    def _apart(self, group: Group, around: State, ground: str = "") -> list[Paragraph]:
        story = Story(self._draft, self._fonts, self._styles, ground)
        self._walk(group, story, State(font=around.font, stand_ins=around.stand_ins))
        return story.finish()

    def _words(self, group: Group, around: State) -> str:
        return flat(self._apart(group, around)) if group else ""

    def _walk(self, group: Group, story: Story, state: State) -> None:
        for item in group:
            if isinstance(item, Word):
                state = story.word(item, state)
                if item.name in ("titlepg", "facingp"):
                    self._switches.add(item.name)
            elif isinstance(item, bytes):
                story.text(item, state)
            else:
                story.end_group()
                self._group(item, story, state)
        story.end_group()

    def _group(self, group: Group, story: Story, state: State) -> None:
        is_shown = not (state.is_deleted or state.look.hidden)
        match name := group.name:
            case "field":
                self._field(group, story, state)
            case "listtext" | "pntext":
                label = self._words(group, state)
                is_number = any(each.isalnum() for each in label) and label not in ("o", "[x]")
                story.label = label if is_number or label in ("", "[ ]", "[x]") else "-"
            case "footnote" if is_shown:
                is_endnote = Word("ftnalt") in group
                story.mark(self._draft.note(self._apart(group, state), is_endnote), state)
            case "atnauthor":
                self._author = self._words(group, state)
            case "annotation":
                text = comment(self._author, self._words(group, state))
                story.add(text and " " + text, state._replace(look=runs.PLAIN))
            case "shptxt" | "dptxbxtext" if is_shown:
                story.floating += self._apart(group, state)
            case "sp" if group.find("sv", "pict") and is_shown:
                self._draft.picture()
            case "sp" if b"gtextUNICODE" in group.find("sn"):  # WordArt, or a watermark
                story.floating += self._apart(group.find("sv"), state)
            case "pict" | "NeXTGraphic":
                story.mark(self._draft.picture() if is_shown else "", state)
            case "object":
                if is_shown:
                    kind = self._words(group.find("objclass"), state)
                    self._draft.embedded(kind, _file_name(group) if kind == "Package" else "")
            case "mmath":
                self._math(group, equation := etree.Element("oMath"), state)
                story.mark(omml.linear(equation), state)
            case "upr":
                self._walk(group.find("ud"), story, state)
            case "nesttableprops":
                story.is_defining_nested = True
                self._walk(group, story, state)
                story.is_defining_nested = False
            case "footnote" | "shptxt" | "dptxbxtext":
                pass
            case _ if name in _MARGINS:
                needed = {"f": "titlepg", "l": "facingp"}.get(name[6:])
                if needed is None or needed in self._switches:
                    self._draft.margin(name[:6].title(), self._apart(group, state))
            case _ if name not in _UNSEEN and (group[:1] != [STAR] or name in _STARRED_TEXT):
                self._walk(group, story, state)

    def _field(self, field: Group, story: Story, state: State) -> None:
        before, instruction = story.additions, field.find("fldinst")
        for word in field:
            state = story.word(word, state) if isinstance(word, Word) else state
        forms = (each.find("formfield") for each in (field, instruction, *instruction.groups()))
        if answer := self._answer(next(filter(None, forms), Group()), state):
            story.mark(answer, state)
            return
        self._walk(field.find("fldrslt"), story, state)
        if story.additions == before:
            source = self._words(instruction, state)
            if fields.kind(source) == "FORMCHECKBOX":
                self._draft.left_out.append("Check boxes that were saved without their ticks.")
            text, look = fields.shown(source, state.look)
            story.add(text, state._replace(look=look))

    def _answer(self, form: Group, state: State) -> str:
        """Of a check box or a drop-down."""
        form = next(form.groups(), form) if "fftype" not in form.numbers() else form
        numbers = form.numbers()
        result = numbers.get("ffres", _UNSET)
        result = (numbers.get("ffdefres") if result == _UNSET else result) or 0
        if numbers.get("fftype") == 1:
            return symbols.box(result == 1)
        return self._words(dict(enumerate(form.groups("ffl"))).get(result, Group()), state)

    def _math(self, group: Group, parent: Element, state: State) -> None:
        """Its groups are OMML's elements, with an m before each name."""
        for each in group.groups():
            if each.name in ("mmathPict", "mctrlPr"):
                continue
            if not each.name.startswith("m"):
                self._math(each, parent, state)
                continue
            element = etree.SubElement(parent, each.name[1:] or "r")
            if each.name == "mr":
                etree.SubElement(element, "t").text = self._words(each, state)
            elif str(parent.tag).endswith("Pr"):
                element.set("val", self._words(each, state))
            else:
                self._math(each, element, state)


def _file_name(package: Group) -> str:
    """Its data is in hex: OLE 1's header, and then the package."""
    digits = b"".join(each for each in package.find("objdata") if isinstance(each, bytes))
    try:
        data = bytes.fromhex(digits.decode("ascii"))
    except ValueError:
        return ""
    return embedded.name_in_package(data.partition(b"Package\0")[2][12:])
