"""One flow of RTF text, gathered into paragraphs and tables."""

from desktop.common.text_input import well_formed
from desktop.documents.formats.office import runs
from desktop.documents.formats.office.draft import Draft, Paragraph, paragraph
from desktop.documents.formats.rtf import formatting, tables
from desktop.documents.formats.rtf.formatting import State, Styles
from desktop.documents.formats.rtf.groups import Fonts, Word
from desktop.documents.formats.rtf.tables import Layout, Table

_CHARACTERS = {
    "tab": "\t",
    "line": "\n",
    "emdash": "—",
    "endash": "–",
    "bullet": "•",
    "~": "\xa0",
    "lquote": "‘",
    "rquote": "’",
    "ldblquote": "“",
    "rdblquote": "”",
    "_": "-",
    "emspace": " ",
    "enspace": " ",
    "qmspace": " ",
    "zwj": "\u200d",
    "zwnj": "\u200c",
}


class Story:
    def __init__(self, draft: Draft, fonts: Fonts, styles: Styles, ground: str) -> None:
        self._draft, self._fonts, self._styles, self._ground = draft, fonts, styles, ground
        self.label = ""
        self.floating: list[Paragraph] = []
        self.additions = 0
        self._runs: list[runs.Run] = []
        self._last = State()  # that of the latest text
        self._to_skip = 0
        self._open = [Table()]  # the body, then each table within the one before
        self._layouts = {False: Layout(), True: Layout()}
        self.is_defining_nested = False

    def add(self, text: str, state: State) -> None:
        if text and not state.is_deleted:
            self._runs.append((text, self._on_ground(state) if state.look.ink else state.look))
            self._last = state
            self.additions += 1

    def _on_ground(self, state: State) -> runs.Look:
        """A row may be defined only after its cells, as a nested one always is."""
        row = self._layouts[False]
        in_doubt = state.tables > 1 or (state.tables and (row.is_shaded or len(row.edges) < 2))
        grounds = state.highlight, state.text_shading, state.shading, self._ground * (not in_doubt)
        return state.look._replace(ground=next(each for each in grounds if each is not None))

    def mark(self, text: str, state: State) -> None:
        self.add(text, state._replace(look=state.look.level))

    def text(self, data: bytes, state: State) -> None:
        data, self._to_skip = data[self._to_skip :], max(self._to_skip - len(data), 0)
        font = state.other_font if state.uses_other and state.other_font is not None else state.font
        font = self._fonts.default if font is None else font
        self._in_font(self._fonts.decode(data, font), font, state)

    def _in_font(self, text: str, font: int | None, state: State) -> None:
        if font in self._fonts.symbols:
            state = state._replace(look=state.look._replace(font=self._fonts.symbols[font]))
        self.add(text, state)

    def word(self, word: Word, state: State) -> State:
        name, self._to_skip = word.name, 0
        if name in formatting.WORDS:
            return self._styles.applied(word, state)
        if name == "u":
            self._in_font(chr((word.number or 0) % 0x10000), state.font, state)
            self._to_skip = state.stand_ins
        elif name in _CHARACTERS:
            self.mark(_CHARACTERS[name], state)
        elif name in tables.WORDS:
            self._layouts[self.is_defining_nested].apply(word)
        elif name == "par" and state.is_deleted:  # so it runs on into the next
            self.label = ""
        elif name == "par" or (name in ("sect", "page", "column") and self._runs):
            self._end_paragraph(state, state.tables)
        elif name in ("cell", "nestcell"):
            self._end_paragraph(state, 1 if name == "cell" else max(state.tables, 2))
            self._open[-1].end_cell()
        elif name in ("row", "nestrow"):
            self._within(1 if name == "row" else max(len(self._open) - 1, 2))
            self._open[-1].end_row(self._layouts[name == "nestrow"])
        return state

    def end_group(self) -> None:
        self._to_skip = 0

    def _within(self, tables: int) -> None:
        while len(self._open) > tables + 1:
            inner = self._open.pop().finish(self._draft)
            self._open[-1].paragraphs += inner
        self._open += [Table() for _ in range(tables + 1 - len(self._open))]

    def _end_paragraph(self, state: State, tables: int) -> None:
        # Not every program says of each paragraph in a cell that it is in one.
        self._within(max(tables, len(self._open) > 1 and self._open[1].is_in_row))
        text = well_formed(self._draft.line(self._runs))  # joins the halves of an emoji
        label = self.label if text.strip() or not state.look.hidden else ""
        found = paragraph(text, label, state.depth, state.level, state.is_menu)
        self._open[-1].paragraphs += found + self.floating
        self._runs, self.floating, self.label = [], [], ""

    def finish(self) -> list[Paragraph]:
        self._end_paragraph(self._last._replace(depth=0), 0)
        self._within(0)
        return self._open[0].paragraphs
