"""Any text as Markdown that shows that text, with as few backslashes as will do."""

import re
from urllib.parse import quote

from desktop.markdown.fences import fenced
from desktop.markdown.links import is_safe_link
from desktop.markdown.parser import normalised

# Besides CommonMark's marks, those of GitHub's tables, strikethrough and maths.
_INLINE = re.compile(r"[\\`*\[<~|$]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])")
_LINE_START = re.compile(r"^(?=[#>+=:-])|^\d+(?=[.)](?: |$))", re.MULTILINE)
_LAYOUT = re.compile(r"^[^\S\n]|[^\S\n]{2}|\t", re.MULTILINE)


def literal_line(text: str) -> str:
    """For a heading, or the inside of a paragraph."""
    return re.sub(r"(?<!\S)#+$", r"\\\g<0>", _INLINE.sub(r"\\\g<0>", " ".join(text.split())))


def link(label: str, address: str) -> str:
    """Only the label, if the address is not one to link to."""
    if not is_safe_link(address):
        return literal_line(label)
    address = quote(address.strip(), safe="%/:?#@!$&'*+,;=~")
    # Escaped brackets would be read as a formula.
    words = literal_line(label.replace("[", "(").replace("]", ")"))
    return f"[{words}]({address})" if words else f"<{address}>"


def literal(text: str) -> str:
    """Paragraphs, or a code block for a text whose spacing they would lose."""
    text = normalised(text)
    trimmed = "\n".join(line.rstrip() for line in text.split("\n")).strip("\n")
    if _LAYOUT.search(trimmed):
        return fenced(text)
    escaped = _LINE_START.sub(r"\g<0>\\", _INLINE.sub(r"\\\g<0>", trimmed))
    return re.sub(r"(?<=.)\n(?=.)", "  \n", escaped)  # two spaces keep a line break
