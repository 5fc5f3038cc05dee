"""Word's fields that have no stored result, as their instruction is what they show."""

import re

from desktop.documents.formats import symbols
from desktop.documents.formats.office import omml, runs

_LONGEST = 500


def kind(instruction: str) -> str:
    return found[1].upper() if (found := re.match(r"\s*(\w+)", instruction)) else ""


def shown(instruction: str, look: runs.Look) -> runs.Run:
    instruction, look = instruction.strip()[:_LONGEST], look.level
    match kind(instruction):
        case "MACROBUTTON" | "GOTOBUTTON":
            return "".join(instruction.split(maxsplit=2)[2:]), look
        case "SYMBOL":
            font = re.search(r'\\f\s*"([^"]*)', instruction)
            return _symbol(instruction), look._replace(font=font[1] if font else "")
        case "EQ" if ruby := re.search(r"\\s\\up ?\d*\(([^()]*)\)[,;](.*)\)", instruction):
            return ruby[2], look._replace(guide=ruby[1])
        case "EQ":
            return _equation(instruction[2:].strip()), look
    return "", look


def _symbol(instruction: str) -> str:
    if not (code := re.match(r"\w+\s+(?:0x([0-9a-f]{1,4})|([0-9]{1,5}))", instruction, re.I)):
        return ""
    return runs.character(int(code[1], 16) if code[1] else int(code[2]))


def _equation(source: str) -> str:
    if found := re.fullmatch(r"\\f ?\(([^,;]*)[,;]([^,;]*)\)", source, re.I):
        return omml.fraction(found[1], found[2])
    if found := re.fullmatch(r"\\o\\ac\(□[,;](.*)\)", source):  # a tick typed over a box
        return symbols.box(True) if found[1] in ("√", "✓", "×") else found[1]
    return source
