"""The shape of one chat, by message id. Siblings are alternatives to each other."""

from collections.abc import Collection, Iterable


class Tree:
    def __init__(self, links: Iterable[tuple[str, str | None]]) -> None:
        """`links` are (message, parent), oldest first."""
        self.parents: dict[str, str | None] = {}
        self._newest_child: dict[str | None, str] = {}
        self._forks: dict[str | None, list[str]] = {}  # only where there is a choice
        previous = None
        for message, parent in links:
            if parent and parent not in self.parents:
                parent = previous  # a lost parent must not hide the rest of the chat
            self.parents[message] = parent = parent or None
            if parent in self._newest_child:
                self._forks.setdefault(parent, [self._newest_child[parent]]).append(message)
            self._newest_child[parent] = previous = message

    def siblings(self, message: str) -> list[str]:
        return self._forks.get(self.parents.get(message), [message])

    def children(self, messages: Collection[str]) -> list[str]:
        return [each for each, parent in self.parents.items() if parent in messages]

    def below(self, message: str) -> list[str]:
        """A message and all that follows from it, on any branch."""
        found = {message: None}
        for each, parent in self.parents.items():
            if parent in found:
                found[each] = None
        return list(found)

    def path_to(self, message: str | None) -> list[str]:
        path = []
        while message in self.parents:
            path.append(message)
            message = self.parents[message]
        return path[::-1]

    def branch(self, message: str | None) -> list[str]:
        """The path through a message, carried on to its newest descendant."""
        if message not in self.parents:
            message = next(reversed(self.parents), None)
        while message in self._newest_child:
            message = self._newest_child[message]
        return self.path_to(message)
