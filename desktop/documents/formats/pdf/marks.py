"""What drawn lines mean for the words near them: a strike, a fraction's bar, or a check box."""

from bisect import bisect_left, bisect_right
from dataclasses import replace

from desktop.documents.formats.pdf import phrases, signs
from desktop.documents.formats.pdf.drawing import Shape
from desktop.documents.formats.pdf.geometry import Box, around
from desktop.documents.formats.pdf.lines import WordIndex, with_words
from desktop.documents.formats.pdf.words import Line, PageText, Word, set_in, words_of

_MOST_SHAPES = 1000  # small ones. More make a chart.


def struck(lines: list[Line], rules: list[Box], text: PageText) -> list[Line]:
    """A strike runs through the small letters, and ends about where the words do."""
    if not rules:
        return lines
    rules = sorted(rules, key=lambda rule: rule.y)
    levels = [rule.y for rule in rules]
    crossed: dict[Box, Line] = {}
    for word in words_of(lines):
        low, high = (word.baseline + share * word.style.size for share in (0.14, 0.5))
        for rule in rules[bisect_left(levels, low) : bisect_right(levels, high)]:
            if rule.gap(word) < -0.2 * word.style.size and word.source and not word.style.angle:
                crossed.setdefault(rule, []).append(word)
    letters: dict[Word, Line] = {}
    for rule, words in crossed.items():
        span, size = around(words), words[0].style.size
        overhang = max(span.left - rule.left, rule.right - span.right)
        if overhang < 1.5 * size or sum(word.width for word in words) > 0.7 * rule.width:
            for word in words:
                is_whole = rule.left < word.left + size / 4 and word.right - size / 4 < rule.right
                if word not in letters:
                    letters[word] = [word] if is_whole else text.letters(word)
            under = [
                each for w in words for each in letters[w] if rule.left <= each.x <= rule.right
            ]
            if any(map(str.isalnum, "".join(each.text for each in under))):
                for each in under:
                    each.is_struck = True
    return [[part for word in line for part in letters.get(word, [word])] for line in lines]


def with_fractions(lines: list[Line], rules: list[Box]) -> tuple[list[Line], set[Box]]:
    """A bar is as wide as the wider of its parts, and level with the signs of the line it is in."""
    bars = [rule for rule in rules if rule.width < 250 and rule.height < 1.6]
    used: set[Box] = set()
    if not bars:
        return lines, used
    words = list(words_of(lines))
    index, places = WordIndex(lines), {word: place for place, word in enumerate(words)}
    replaced: dict[Word, Line] = {}
    for bar in bars:
        near = [w for w in index.between(bar.y - 16, bar.y + 10) if bar.left <= w.x <= bar.right]
        near.sort(key=places.__getitem__)
        over, under = ([w for w in near if (w.baseline > bar.y) == side] for side in (True, False))
        if not over or not under or any(word in replaced for word in near):
            continue
        first, last = places[over[0]], places[under[-1]]
        outer = words[max(0, first - 1) : first] + words[last + 1 : last + 2]
        if words[first : last + 1] != over + under or not _is_stacked(bar, over, under):
            continue
        for word in outer:
            size = word.style.size
            if 0.15 < (bar.y - word.baseline) / size < 0.4 and -1 < word.gap(bar) < 1.5 * size:
                text = f"{_term(over)}/{_term(under)}"
                fraction = replace(word, left=bar.left, right=bar.right, text=text, is_spaced=True)
                replaced |= {each: [] for each in near} | {over[0]: [fraction]}
                used.add(bar)
                break
    parts = ([part for word in line for part in replaced.get(word, [word])] for line in lines)
    return list(filter(None, parts)), used


def _is_stacked(bar: Box, over: Line, under: Line) -> bool:
    top, bottom = around(over), around(under)
    is_centred = abs(top.x - bar.x) < 2 and abs(bottom.x - bar.x) < 2
    return is_centred and abs(max(top.width, bottom.width) - bar.width) < 4


def _term(words: Line) -> str:
    text = phrases.text_of(words)
    return text if text.replace(".", "").isdigit() or text.isalpha() else f"({text})"


def with_boxes(lines: list[Line], shapes: list[Shape], fields: Line) -> list[Line]:
    """A box is a glyph, or a small square beside a label. Its tick may be drawn or typed on it."""
    glyphs = [word for word in words_of(lines) if word.text == "☐"]
    shapes = shapes if len(shapes) <= _MOST_SHAPES else []
    if not glyphs and not shapes:
        return lines
    index = WordIndex(lines)
    added: Line = []
    for shape in sorted(filter(_is_square, shapes), key=lambda each: -each.width):
        if any(each.holds(shape) for each in added + fields):
            continue
        beside = [word for word in index.beside(shape) if word.text not in signs.TICKS]
        is_labelled = any(w.gap(shape) < 2.5 * shape.width and _is_label(w) for w in beside)
        is_blank = shape.colour is None or min(shape.colour) > 235
        is_ticked = any(_is_tick(each, shape) for each in shapes)
        if is_labelled and (is_blank or is_ticked) and all(w.gap(shape) > -1 for w in beside):
            is_outlined = any(each.is_stroked and shape.holds(each) for each in shapes)
            added += [set_in(shape, "☐")] * is_outlined
    ticks: set[Word] = set()
    for box in glyphs + added:
        typed = {w for w in index.beside(box) if w.text in signs.TICKS and box.holds(w)}
        if typed or any(_is_tick(shape, box) for shape in shapes):
            box.text = "☒"
            ticks |= typed
    kept = ([word for word in line if word not in ticks] for line in lines)
    return with_words(list(filter(None, kept)), added)


def _is_label(word: Word) -> bool:
    """A single Latin or Greek letter is more likely part of a diagram."""
    return any(map(str.isalpha, word.text)) and (len(word.text) > 1 or word.text >= "\u0590")


def _is_square(shape: Shape) -> bool:
    return 6 <= shape.width <= 20 and abs(shape.width - shape.height) < 1 and not shape.is_slanted


def _is_tick(shape: Shape, box: Box) -> bool:
    """Or a cross, or a radio button's dot."""
    is_dot = shape.width < 0.75 * box.width and min(shape.colour or [255]) < 200
    return box.holds(shape) and (shape.is_slanted or is_dot)
