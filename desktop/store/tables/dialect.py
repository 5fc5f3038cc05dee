"""Rewrites what SQLite would answer wrongly without a word, or lacks and models write anyway."""

import re
from collections.abc import Collection, Iterator, Sequence

from backends.protocol.failure import HomespunError

_TOKEN = re.compile(
    r"""--[^\n]*|/\*.*?(?:\*/|$)|[xX]?'(?:[^']|'')*'?|"(?:[^"]|"")*"?|`(?:[^`]|``)*`?|\[[^\]]*\]?"""
    r"|(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?\w*|[\w$\x80-\U0010ffff]+|->>?|[<>=!|]+|\S",
    re.S,
)
_LONGEST = 500_000  # characters, since each sum within a sum is written several times
_PARTS = {"year": "%Y", "month": "%m", "day": "%d", "hour": "%H", "minute": "%M", "dow": "%w"}
_NUMERIC_PART = re.compile("'%[YmdHMSwWjuV]'")
_COMPARISONS = {"=", "==", "!=", "<>", "<", "<=", ">", ">=", "in", "between", "not"}
_CASTS = {"date": "date", "datetime": "datetime", "timestamp": "datetime", "time": "time"}
_DATES = {"date", "datetime", "current_date", "current_timestamp", "now"}

Node = str | list["Node"]  # a token, or what a pair of brackets holds


def tokens(query: str) -> list[str]:
    found = [each for each in _TOKEN.findall(query) if not each.startswith(("--", "/*"))]
    while found[-1:] == [";"]:
        found.pop()
    if ";" in found:
        raise HomespunError("input", "That is several statements.", "Send one at a time.")
    return found


def name_in(node: Node) -> str:
    """Without its quotes, and in lower case."""
    if not isinstance(node, str):
        return ""
    if node[0] in "\"`['":
        node = node[1:-1].replace(node[-1] * 2, node[-1])
    return node.lower()


def _nested(rest: Iterator[str], depth: int = 0) -> list[Node]:
    nodes: list[Node] = []
    for token in rest:
        if token == ")" and depth:
            return nodes
        nodes.append(_nested(rest, depth + 1) if token == "(" else token)
    if depth:
        raise HomespunError("input", "A bracket is not closed.", "")
    return nodes


def _word(nodes: Sequence[Node], at: int) -> str:
    return node.lower() if 0 <= at < len(nodes) and isinstance(node := nodes[at], str) else ""


class Rewriter:
    """Sums are exact to `places`. `dates` are the names of columns."""

    def __init__(self, places: int, dates: Collection[str], is_exact: bool = True) -> None:
        self._scale, self._dates, self._is_exact = 10**places, dates, is_exact

    def rewrite(self, query: Sequence[str]) -> str:
        return self._text(_nested(iter(query)))

    def _text(self, nodes: Sequence[Node]) -> str:
        pieces, at = [], 0
        while at < len(nodes):
            piece, at = self._next(nodes, at)
            pieces.append(piece)
        if len(text := "".join(pieces).strip()) > _LONGEST:
            raise HomespunError("input", "The query is too long.", "")
        return text

    def _next(self, nodes: Sequence[Node], at: int) -> tuple[str, int]:
        """With a space before it, if it may have one."""
        node, word, after = nodes[at], _word(nodes, at), _word(nodes, at + 1)
        if not isinstance(node, str):
            return f"({self._text(node)})", at + 1
        if word in ("+", "-") and self._is_date(nodes, at - 1):
            remedy = "Use julianday(a) - julianday(b) for days between, or date(a, '+7 days')."
            raise HomespunError("input", f"{word} does not work on dates.", remedy)
        arguments = nodes[at + 1] if at + 1 < len(nodes) else ""
        if not isinstance(arguments, str) and (call := self._call(word, arguments, nodes, at + 2)):
            return f" {call[0]}", call[1]
        if word in ("date", "timestamp") and re.match(r"'\d{4}-", after):
            return f" {nodes[at + 1]}", at + 2
        if word == "/" and self._is_exact:
            return " * 1.0 /", at + 1
        is_joined = word in (",", ".") or _word(nodes, at - 1) == "."
        return " " * (not is_joined) + ("LIKE" if word == "ilike" else node), at + 1

    def _is_date(self, nodes: Sequence[Node], at: int) -> bool:
        """Whether the operand that ends there is one."""
        if at < 0:
            return False
        if isinstance(node := nodes[at], str):
            is_name = node[0] != "'" and name_in(node) in self._dates
            is_literal = bool(re.fullmatch(r"'\d{4}-\d\d-\d\d.*'", node))
            return is_name or is_literal or node.lower().startswith("current_")
        function = _word(nodes, at - 1)
        return function in _DATES or (
            function in ("min", "max") and self._is_date(node, len(node) - 1)
        )

    def _call(
        self, name: str, arguments: list[Node], nodes: Sequence[Node], end: int
    ) -> tuple[str, int] | None:
        if name == "extract" and _word(arguments, 1) == "from":
            name, arguments = name_in(arguments[0]), arguments[2:]
            if name not in _PARTS or not self._is_exact:
                return f"{name}({self._text(arguments)})", end
        if name == "cast" and (function := _CASTS.get(_word(arguments, len(arguments) - 1))):
            return f"{function}({self._text(arguments[:-2])})", end
        if not (self._is_exact and arguments) or _is_definition(nodes, end):
            return None
        # An INTEGER equals both 3 and '03'. Text equals only the second.
        if name in _PARTS:
            return f"CAST(strftime('{_PARTS[name]}', {self._text(arguments)}) AS INTEGER)", end
        if name == "strftime":
            is_number = _NUMERIC_PART.fullmatch(str(arguments[0]))
            kind = "INTEGER" if is_number and _word(nodes, end) in _COMPARISONS else "TEXT"
            return f"CAST(strftime({self._text(arguments)}) AS {kind})", end
        if name in ("sum", "total", "avg"):
            start = end
            while _word(nodes, end) in ("filter", "over") and end + 1 < len(nodes):
                end += 2
            return self._aggregate(name, arguments, self._text(nodes[start:end])), end
        return None

    def _aggregate(self, name: str, arguments: list[Node], tail: str) -> str:
        """See `functions.Sums`. SQLite would take any text for a number, such as "1,234" for 1."""
        is_distinct = _word(arguments, 0) == "distinct"
        x = f"({self._text(arguments[is_distinct:])})"
        checked = f"iif(typeof{x} = 'text', as_number{x}, {x})"
        if is_distinct or name == "avg":
            return f"{name}({'DISTINCT ' * is_distinct}{checked}) {tail}"
        fraction = f"floor(({x} - trunc{x}) * {self._scale} + 0.5)"
        parts = (f"{name}{x}", f"total(abs({checked}))", f"total(trunc{x})", f"total({fraction})")
        return f"exact_sum({', '.join(f'{each} {tail}' for each in parts)})"


def _is_definition(nodes: Sequence[Node], end: int) -> bool:
    """As in `WITH total(x) AS (...)`."""
    return _word(nodes, end) == "as" and end + 1 < len(nodes) and isinstance(nodes[end + 1], list)
