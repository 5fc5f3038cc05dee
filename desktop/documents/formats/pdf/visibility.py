"""Which of a page's words a person cannot see. The page is rendered only if one is in doubt."""

from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from desktop.documents.formats.pdf.drawing import Drawing, Shape
from desktop.documents.formats.pdf.geometry import Box
from desktop.documents.formats.pdf.words import Line, Word

_SMALLEST = 2.1  # points
_ALIKE = 14  # of 255, between two colours that cannot be told apart
_MAP_SIDE, _PICTURE_SIDE = 400, 1200  # pixels


class Visibility:
    def __init__(self, page: Any, paper: Box, drawing: Drawing, is_scan: bool) -> None:
        self._page, self._paper, self._drawing, self._is_scan = page, paper, drawing, is_scan
        self._shapes = sorted(drawing.fills + drawing.images, key=lambda shape: shape.order)
        self._images = set(drawing.images)

    def hidden(self, lines: list[Line]) -> set[Word]:
        """A line that runs over the page's edge is an accident of layout, so it is read whole."""
        hidden = self._unseen([word for line in lines for word in line])
        for before, word in (pair for line in lines for pair in pairwise(line)):
            is_over = word in hidden and before not in hidden and not self._paper.holds(word)
            if (
                is_over
                and word.style == before.style
                and word.left - before.right < word.style.size
            ):
                hidden.remove(word)
        return hidden

    def _unseen(self, words: list[Word]) -> set[Word]:
        paper = self._paper
        on_paper = [word for word in words if paper.holds(word)]
        hidden = set(words).difference(on_paper)
        smallest = min(_SMALLEST, max(paper.width, paper.height) / 90)
        hidden.update(word for word in on_paper if word.style.size < smallest)
        unseen = {word for word in on_paper if self._may_be_unseen(word)}
        is_layer = len(unseen) > len(on_paper) / 2
        if is_layer and self._is_scan:  # the OCR of a scan, under or over its picture
            unseen = {word for word in unseen if self._topmost(word) not in self._images}
        return hidden.union(word for word in unseen if not self._shows(word, is_layer))

    def _may_be_unseen(self, word: Word) -> bool:
        source, style = bytes(word.source), word.style
        if style.is_invisible or source in self._drawing.layered:
            return True
        is_white = min(style.colour) > 255 - _ALIKE
        if not (shape := self._topmost(word)):
            return is_white
        if shape.order > self._drawing.order.get(source, shape.order):
            return True  # it may be covered
        if not shape.colour or (is_white and shape.segments > 5):  # a picture, or no rectangle
            return is_white
        return max(abs(a - b) for a, b in zip(shape.colour, style.colour, strict=True)) < _ALIKE

    def _shows(self, word: Word, is_layer: bool) -> bool:
        """Invisible text counts as shown where it stands for letters drawn as a picture."""
        if word.style.is_invisible and not is_layer and self._topmost(word) not in self._images:
            return False
        if not word.text.strip():
            return True
        # The height of small letters: a rule or the next line may reach into the rest of the box.
        body = Box(word.left, word.baseline, word.right, word.baseline + 0.6 * word.style.size)
        is_plain = not word.style.angle and any(map(str.isalnum, word.text))
        pixels = self._part(self._picture, body if is_plain else word).reshape(-1, 3)
        if not pixels.size or np.ptp(pixels, axis=0).max() < _ALIKE:
            return False
        is_white = not word.style.is_invisible and min(word.style.colour) > 255 - _ALIKE
        # White on other text leaves a mark, but its ground is still white.
        return not is_white or (self._part(self._picture, word) > 255 - _ALIKE).mean() < 0.55

    def _topmost(self, word: Word) -> Shape | None:
        if not self._shapes:
            return None
        scale = _MAP_SIDE / max(self._paper.width, self._paper.height)
        row, column = (self._paper.top - word.y) * scale, (word.x - self._paper.left) * scale
        index = self._map.item(int(row), int(column))
        return self._shapes[index] if index >= 0 else None

    @cached_property
    def _map(self) -> NDArray[np.int32]:
        """For each spot, the shape that was drawn there last."""
        spots = np.full((_MAP_SIDE + 1, _MAP_SIDE + 1), -1, np.int32)
        for index, shape in enumerate(self._shapes):
            self._part(spots, shape, _MAP_SIDE)[:] = index
        return spots

    @cached_property
    def _picture(self) -> NDArray[np.uint8]:
        scale = _PICTURE_SIDE / max(self._page.get_size())
        bitmap = self._page.render(scale, draw_annots=False, may_draw_forms=False)
        return np.array(bitmap.to_numpy()[:, :, :3])

    def _part(self, pixels: NDArray[Any], box: Box, side: int = _PICTURE_SIDE) -> NDArray[Any]:
        paper = self._paper
        top, left = paper.top, paper.left
        edges = top - box.top, top - box.bottom, box.left - left, box.right - left
        scale = side / max(paper.width, paper.height)
        top, bottom, left, right = (round(min(max(0, edge * scale), side)) for edge in edges)
        return pixels[top : bottom + 1, left : max(right, left + 1)]
