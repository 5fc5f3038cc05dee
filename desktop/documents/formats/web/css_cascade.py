"""Which declarations hold for each element of a page. Nothing is fetched."""

import contextlib
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator

from turbohtml import Document, Element, SelectorSyntaxError
from turbohtml.convert import css_specificity

from desktop.documents.formats.web import css_rules
from desktop.documents.formats.web.css_rules import Declarations, Rule

Style = dict[str, str]
_MOST_SHEETS = 200
_PSEUDO_ELEMENT = re.compile(":(before|after)", re.I)


class Styles:
    def __init__(self, page: Document, linked: Callable[[str], str | None]) -> None:
        self._page, self._linked, self._opened = page, linked, set[str]()
        self._matched: dict[Element, list[Declarations]] = defaultdict(list)
        # Whether the colour behind a text is surely that of the elements around it.
        self.has_known_grounds = not page.select_one("script, [style*=absolute], [style*=fixed]")
        # Many sites repeat a <style> at each use, and only its last copy counts.
        if rules := dict.fromkeys(reversed(list(self._page_rules()))):
            self._apply(list(reversed(rules)))

    def of(self, element: Element) -> Style:
        blocks = self._matched.get(element, []) if self._matched else []
        if inline := element.attr("style"):
            blocks = [*blocks, css_rules.inline(inline)]
        if not blocks:
            return {}
        declarations = [each for block in blocks for each in block]
        return {name: value for name, value, _ in sorted(declarations, key=lambda each: each[2])}

    def _page_rules(self) -> Iterator[Rule]:
        for element in self._page.select("style, link[rel=stylesheet i]"):
            if not css_rules.suits_screen(element.attr("media") or ""):
                continue
            if element.tag == "link":
                yield from self._linked_rules(element.attr("href") or "")
            elif not element.closest("template, noscript"):
                yield from self._rules(element.text, "")

    def _linked_rules(self, address: str) -> Iterator[Rule]:
        if address not in self._opened and len(self._opened) < _MOST_SHEETS:
            self._opened.add(address)
            text = self._linked(address)
            self.has_known_grounds &= text is not None
            yield from self._rules(text or "", posixpath.dirname(address))

    def _rules(self, text: str, folder: str) -> Iterator[Rule]:
        for rule in css_rules.sheet(text):
            if isinstance(rule, Rule):
                yield rule
            else:
                yield from self._linked_rules(rule if ":" in rule else posixpath.join(folder, rule))

    def _apply(self, rules: list[Rule]) -> None:
        named = defaultdict(list)  # so that most rules cost no search of the page
        for element in self._page.select("[class], [id]"):
            named[f"#{element.attr('id')}".lower()].append(element)
            for name in (element.attr("class") or "").lower().split():
                named[f".{name}"].append(element)
        ranked = []
        for rule in (each for each in rules if all(name in named for name in each.names)):
            if _PSEUDO_ELEMENT.search(rule.selector):  # it may paint what lies behind a text
                self.has_known_grounds &= not any("background" in e[0] for e in rule.declarations)
            with contextlib.suppress(SelectorSyntaxError):  # browsers skip these too
                if rule.subject:
                    elements = [each for each in named[rule.subject] if each.matches(rule.selector)]
                else:
                    elements = self._page.select(rule.selector)
                if elements:
                    ranked.append((css_specificity(rule.selector), elements, rule.declarations))
        for _, elements, declarations in sorted(ranked, key=lambda each: each[0]):
            self.has_known_grounds &= not any(
                name == "position" and value in ("absolute", "fixed")
                for name, value, _ in declarations
            )
            for element in elements:
                self._matched[element].append(declarations)
