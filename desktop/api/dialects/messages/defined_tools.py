"""The client-run tools that Anthropic's models know by heart, so that a request has no schema for
them. The names are those in the `anthropic` package's types."""

from backends.protocol.messages import Tool
from desktop.api.dialect import Json
from desktop.api.tools import BOOLEAN, INTEGER, NUMBER, STRING, array_of, object_of, one_of

_NUMBERS = array_of(INTEGER)
_FIELDS: Json = {  # any other is a string
    **dict.fromkeys(("coordinate", "start_coordinate", "region", "view_range"), _NUMBERS),
    **dict.fromkeys(("insert_line", "scroll_amount", "repeat", "depth"), INTEGER),
    **dict.fromkeys(("duration", "timeout_seconds"), NUMBER),
    **dict.fromkeys(("paths", "document_ids"), array_of(STRING)),
    **dict.fromkeys(
        ("target", "from"),
        object_of("type", type=one_of("ref coordinate"), ref=STRING, x=INTEGER, y=INTEGER),
    ),
    "restart": BOOLEAN,
    "scroll_direction": one_of("up down left right"),
    "filter": one_of("all interactive"),
    "value": {"anyOf": [STRING, NUMBER, BOOLEAN]},
}


def _tool(name: str, description: str, required: str = "", optional: str = "", **own: Json) -> Tool:
    names = f"{required} {optional}".split()
    fields = {each: _FIELDS.get(each, STRING) for each in names} | own
    return Tool(name, description, object_of(required, **fields))


_CLICKS = ("left_click", "right_click", "middle_click", "double_click", "triple_click")
_COMPUTER = (
    _tool("screenshot", "Shows the screen."),
    *(_tool(name, "At [x, y], with `text` held.", "", "coordinate text") for name in _CLICKS),
    _tool("left_click_drag", "Drags the mouse.", "start_coordinate coordinate", "text"),
    _tool("left_mouse_down", "Presses the left button."),
    _tool("left_mouse_up", "Releases the left button."),
    _tool("mouse_move", "Moves the pointer to [x, y].", "coordinate"),
    _tool("cursor_position", "Says where the pointer is."),
    _tool("scroll", "Turns the wheel.", "scroll_direction scroll_amount", "coordinate text"),
    _tool("type", "Types text.", "text"),
    _tool("key", "Presses keys, such as ctrl+s.", "text", "repeat"),
    _tool("hold_key", "Holds a key for some seconds.", "text duration"),
    _tool("wait", "Waits for some seconds.", "duration"),
    _tool("zoom", "Shows the region [x0, y0, x1, y1] enlarged.", "region"),
)
_BROWSER = (
    _tool("navigate", "Opens an address in the browser.", "url", "tab_id"),
    _tool("screenshot", "Shows the page.", "", "tab_id"),
    _tool("get_page_text", "Gives the page's text.", "", "tab_id"),
    _tool("read_page", "Lists the elements, each with a ref.", "", "filter depth ref tab_id"),
    _tool("find", "Finds the elements that fit a description.", "query", "tab_id"),
    *(_tool(name, "On an element or a point.", "target", "modifiers tab_id") for name in _CLICKS),
    _tool("left_click_drag", "Drags from one point to another.", "from target", "tab_id"),
    *(
        _tool(name, "At a point.", "target", "tab_id")
        for name in ("left_mouse_down", "left_mouse_up", "mouse_move")
    ),
    _tool("hover", "Rests the pointer on an element or a point.", "target", "tab_id"),
    _tool("scroll", "Scrolls at a point.", "target scroll_direction", "scroll_amount tab_id"),
    _tool("scroll_to", "Brings an element into view.", "target", "tab_id"),
    _tool("form_input", "Sets a field of a form.", "target value", "tab_id"),
    _tool("type", "Types text.", "text", "tab_id"),
    _tool("key", "Presses keys, such as ctrl+a.", "text", "repeat tab_id"),
    _tool("hold_key", "Holds a key for some seconds.", "text duration", "tab_id"),
    _tool("wait", "Waits for some seconds.", "duration", "tab_id"),
    _tool("zoom", "Shows the region [x0, y0, x1, y1] enlarged.", "region", "tab_id"),
    _tool("new_tab", "Opens a tab."),
    _tool("list_tabs", "Lists the tabs."),
    _tool("switch_tab", "Goes to a tab.", "tab_id"),
    _tool("close_tab", "Closes a tab.", "tab_id"),
    _tool("file_upload", "Puts files in a file field.", "target", "paths document_ids tab_id"),
    _tool("javascript_exec", "Runs JavaScript in the page.", "text", "tab_id"),
    _tool("read_console", "Gives the console's messages.", "", "tab_id"),
    _tool("read_network", "Lists the page's requests.", "", "tab_id"),
)
_EDITING = (
    "`view` shows a file or a folder, `create` writes `file_text`, `str_replace` changes the one "
    "occurrence of `old_str` to `new_str`, and `insert` puts `insert_text` after `insert_line`."
)
_EDITING_FIELDS = "view_range file_text old_str new_str insert_line insert_text"

TOOLSETS = {"computer_toolset": _COMPUTER, "browser_toolset": _BROWSER}
OPT_IN = ("file_upload", "javascript_exec", "read_console", "read_network")
DEFINED = {  # by type, without its date
    "bash": _tool("bash", "Runs a command in a lasting bash session.", "", "command restart"),
    "text_editor": _tool(
        "str_replace_based_edit_tool",
        f"Edits files. {_EDITING}",
        "command path",
        _EDITING_FIELDS,
        command=one_of("view create str_replace insert"),
    ),
    "memory": _tool(
        "memory",
        f"Keeps notes between conversations, as files under /memories. {_EDITING}",
        "command",
        f"path {_EDITING_FIELDS} old_path new_path",
        command=one_of("view create str_replace insert delete rename"),
    ),
    "computer": _tool(
        "computer",
        "Uses the mouse and the keyboard, or takes a screenshot. A coordinate is [x, y].",
        "action",
        "coordinate start_coordinate text scroll_direction scroll_amount duration",
        action=one_of(" ".join(tool.name for tool in _COMPUTER if tool.name != "zoom")),
    ),
    "wait": _tool("wait", "Waits for the result of a call that is running.", "", "timeout_seconds"),
}
