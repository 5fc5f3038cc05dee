"""Checks a call's arguments against its tool's schema."""

import contextlib
import threading
import time
from collections.abc import Iterator
from typing import Any

MATCHING_S = 0.25  # for all the patterns of one call. Other replies wait meanwhile.
_swapping = threading.Lock()


class _Matcher:
    """Stands in for `re`, which has no time limit and is not JSON Schema's dialect."""

    def __init__(self) -> None:
        self.guess = True  # the answer for a pattern that cannot be read
        self.has_guessed = False
        self._left = MATCHING_S

    def search(self, pattern: str, text: str) -> bool:
        from backends.runtime import patterns

        began = time.thread_time()  # so that a busy computer does not fail a good call
        found = patterns.search(pattern, text, self._left)
        self._left -= time.thread_time() - began
        self.has_guessed |= found is None
        return self.guess if found is None else found


def violation(value: object, schema: dict[str, Any]) -> str:
    """Empty if the value fits."""
    from jsonschema import Draft202012Validator, exceptions
    from referencing import Registry

    matcher = _Matcher()
    try:  # with an empty registry, a reference is never fetched
        validator = Draft202012Validator(schema, registry=Registry())
        with _matching_with(matcher):
            error = exceptions.best_match(validator.iter_errors(value))
            if error is not None and matcher.has_guessed:  # it must be wrong either way
                matcher.guess = False
                error = None if validator.is_valid(value) else error
    except TimeoutError:
        return "a text takes too long to check against its pattern"
    except Exception:  # the schema is at fault, and not the call
        return ""
    if error is None:
        return ""
    place = ".".join(map(str, error.absolute_path))
    return f"{place}{': ' * bool(place)}{error.message}"[:300]


@contextlib.contextmanager
def _matching_with(matcher: _Matcher) -> Iterator[None]:
    """Overriding keywords is not enough: four of them search, and `$schema` drops overrides."""
    from jsonschema import _keywords, _legacy_keywords, _utils

    modules = (_keywords, _legacy_keywords, _utils)
    with _swapping, contextlib.ExitStack() as undo:
        for module in modules:
            undo.callback(setattr, module, "re", module.re)
            module.re = matcher
        yield
