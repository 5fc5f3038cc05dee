"""The button for which tools a chat's model may call."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QMenu

from backends.common.units import count_text
from desktop.store.records import ReplyOptions
from desktop.tools.builtin import GROUP, LOCAL, WEB
from desktop.tools.registry import ToolRegistry
from desktop.ui.widgets import MenuButton, add_action, set_tip

_BUILT_IN = {
    "Calculate: Python, tables and charts": LOCAL,
    "Web: searches and page addresses leave this computer": WEB,
}


class ToolChooser(MenuButton):
    manage_requested = Signal()
    counted = Signal(int)

    def __init__(
        self,
        tools: ToolRegistry,
        options: Callable[[], ReplyOptions],
        set_options: Callable[[ReplyOptions], None],
        where: str = "this chat",
        with_built_in: bool = False,  # a chat has switches for those
    ) -> None:
        super().__init__(f"Tools for {where}", self._fill_menu)
        self._tools, self._options, self._set_options = tools, options, set_options
        self._with_built_in = with_built_in
        set_tip(self, f"Let the model use tools in {where}.")

    def refresh(self) -> None:
        chosen = (key for key in self._options().tools if self._with_built_in or key[0] != GROUP)
        count = len(self._tools.bind(chosen))
        self.set_label(f"Tools: {count}" if count else "Tools")
        self.counted.emit(count)

    def _fill_menu(self, menu: QMenu) -> None:
        chosen, groups = set(self._options().tools), self._tools.groups()
        groups.pop(GROUP, None)
        for title, names in _BUILT_IN.items() if self._with_built_in else ():
            every = {(GROUP, name) for name in names}
            add_action(menu, title, partial(self._toggle, every), every <= chosen)
        for name, tools in groups.items():
            if not (every := {(name, tool.name) for tool in tools}):
                continue
            title = f"Use {name} ({count_text(len(every), 'tool')})"
            add_action(menu, title, partial(self._toggle, every), every <= chosen)
            some = menu.addMenu(f"    Or only some: {len(every & chosen)} chosen")
            for each in sorted(every):
                add_action(some, each[1], partial(self._toggle, {each}), each in chosen)
        menu.addSeparator()
        add_action(menu, "Manage tools…" if groups else "Add tools…", self.manage_requested.emit)

    def _toggle(self, tools: set[tuple[str, str]]) -> None:
        chosen = set(self._options().tools)
        chosen = chosen - tools if tools <= chosen else chosen | tools
        self._set_options(replace(self._options(), tools=tuple(sorted(chosen))))
