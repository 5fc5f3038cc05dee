"""The headings that stand above a place in a document."""

_LONGEST_TITLE = 120


class Outline:
    def __init__(self) -> None:
        self._titles: dict[int, str] = {}

    def enter(self, level: int, title: str) -> None:
        self.leave(level)
        self._titles[level] = " ".join(title[: 2 * _LONGEST_TITLE].split())[:_LONGEST_TITLE]

    def leave(self, level: int) -> None:
        self._titles = {above: title for above, title in self._titles.items() if above < level}

    @property
    def path(self) -> str:
        return " > ".join(dict.fromkeys(filter(None, self._titles.values())))

    @property
    def place(self) -> str:
        return next((t for n, t in reversed(self._titles.items()) if t and n < 7), "the start")
