"""A result table, to read, copy and save."""

import html
from functools import partial
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QMimeData, QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtGui import QContextMenuEvent, QGuiApplication, QKeyEvent, QKeySequence, QShowEvent
from PySide6.QtWidgets import QAbstractButton, QMenu, QTableView, QWidget

from backends.protocol.messages import Table
from desktop.tools import tables
from desktop.ui.saving import ask_to_save
from desktop.ui.theme import zoom
from desktop.ui.widgets import (
    STRETCH,
    CopyButton,
    Frame,
    Label,
    MenuButton,
    add_action,
    column,
    new_menu,
    row,
)

_ROWS_IN_SIGHT, _ROWS_MEASURED = 8, 100
_WIDEST_COLUMN = 340
_LONGEST_SHOWN = 500  # characters of a cell
_ROLE = Qt.ItemDataRole
_Index = QModelIndex | QPersistentModelIndex
_TOP = QModelIndex()


def _copy(table: Table, with_names: bool = True) -> None:
    plain, marked = tables.for_clipboard(table, with_names)
    data = QMimeData()
    data.setText(plain)
    data.setHtml(marked)
    QGuiApplication.clipboard().setMimeData(data)


class _Model(QAbstractTableModel):
    def __init__(self, table: Table, parent: QWidget) -> None:
        super().__init__(parent)
        self._table = table

    def rowCount(self, parent: _Index = _TOP) -> int:
        return 0 if parent.isValid() else len(self._table.rows)

    def columnCount(self, parent: _Index = _TOP) -> int:
        return 0 if parent.isValid() else len(self._table.columns)

    def data(self, index: _Index, role: int = _ROLE.DisplayRole) -> Any:
        cell = tables.cell_at(self._table.rows[index.row()], index.column())
        return self._shown(tables.cell_text(cell), index.column(), role)

    def headerData(self, at: int, way: Qt.Orientation, role: int = _ROLE.DisplayRole) -> Any:
        if way == Qt.Orientation.Horizontal:
            return self._shown(self._table.columns[at].name, at, role)
        return str(at + 1) if role == _ROLE.DisplayRole else None

    def _shown(self, text: str, at: int, role: int) -> Any:
        if role == _ROLE.DisplayRole:
            return text[:_LONGEST_SHOWN].replace("\n", " ")
        if role == _ROLE.ToolTipRole and len(text) > 20:
            return f"<span>{html.escape(text[:_LONGEST_SHOWN])}</span>"  # or Qt would guess
        if role == _ROLE.TextAlignmentRole:
            is_number, align = self._table.columns[at].type == "number", Qt.AlignmentFlag
            return (align.AlignRight if is_number else align.AlignLeft) | align.AlignVCenter
        return None


class _Grid(QTableView):
    def __init__(self, table: Table, name: str) -> None:
        super().__init__()
        self._table = table
        self.setProperty("kind", "result")
        self.setAccessibleName(name)
        self.setAccessibleDescription(tables.size_of(table))
        self.setModel(_Model(table, self))
        self.setTabKeyNavigation(False)
        for corner in self.findChildren(QAbstractButton):  # hidden, but it would end the tab order
            corner.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setWordWrap(False)
        self.setHorizontalScrollMode(self.ScrollMode.ScrollPerPixel)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(round(26 * zoom()))
        header = self.horizontalHeader()
        header.setHighlightSections(False)
        header.setFixedHeight(round(28 * zoom()))
        header.setMaximumSectionSize(round(_WIDEST_COLUMN * zoom()))
        header.setResizeContentsPrecision(max(1, _ROWS_MEASURED * 4 // max(4, len(table.columns))))
        header.setTextElideMode(Qt.TextElideMode.ElideRight)
        self.horizontalScrollBar().rangeChanged.connect(self._fit)
        header.sectionResized.connect(self._fit)
        self._is_measured = False
        self._fit()

    def showEvent(self, event: QShowEvent) -> None:
        if not self._is_measured:  # only now does it have the window's font
            self._is_measured = True
            self.resizeColumnsToContents()
            self._fit()
        super().showEvent(event)

    def _fit(self) -> None:
        bar, count = self.horizontalScrollBar(), len(self._table.rows)
        rows = min(count, _ROWS_IN_SIGHT) * self.verticalHeader().defaultSectionSize()
        below = bar.sizeHint().height() if bar.maximum() else 0
        self.setFixedHeight(self.horizontalHeader().height() + rows + below + 2)
        beside = self.verticalScrollBar().sizeHint().width() if count > _ROWS_IN_SIGHT else 0
        self.setMaximumWidth(self.horizontalHeader().length() + beside + 2)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            self.copy()
        else:
            super().keyPressEvent(event)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        menu = new_menu(self)
        add_action(menu, "Copy", self.copy).setEnabled(self.selectionModel().hasSelection())
        add_action(menu, "Copy the table", partial(_copy, self._table))
        menu.popup(event.globalPos())

    def copy(self) -> None:
        """The selected cells, in the rows and columns that have one."""
        if not (chosen := {(index.row(), index.column()) for index in self.selectedIndexes()}):
            return
        ys, xs = (sorted(set(each)) for each in zip(*chosen, strict=True))
        rows = tuple(
            tuple(tables.cell_at(self._table.rows[y], x) if (y, x) in chosen else None for x in xs)
            for y in ys
        )
        _copy(Table(tuple(self._table.columns[x] for x in xs), rows, len(rows)), with_names=False)


class _CopyTable(CopyButton):
    def __init__(self, table: Table) -> None:
        super().__init__(str, name="Copy the table")
        self._table = table

    def _copy(self) -> None:
        super()._copy()  # for its tick
        _copy(self._table)


class TableView(Frame):
    def __init__(self, table: Table, name: str, *actions: QWidget) -> None:
        super().__init__()
        self._table, grid = table, _Grid(table, name)
        self.setFocusProxy(grid)
        save = MenuButton("Save", self._fill_save, "quiet", "save")
        save.setAccessibleName("Save the table")
        size = Label(tables.size_of(table), "small")
        foot = row(size, STRETCH, *actions, _CopyTable(table), save, spacing=2)
        self.setLayout(column(grid, foot, spacing=4))

    def _fill_save(self, menu: QMenu) -> None:
        table = self._table
        cut = f"{tables.size_of(table)}." if table.total > len(table.rows) else ""
        for text, suffix, write in (
            ("Excel workbook…", ".xlsx", tables.as_xlsx),
            ("CSV…", ".csv", tables.as_csv),
        ):
            save = partial(ask_to_save, self, "Table", suffix, partial(write, table), cut)
            add_action(menu, text, save)
