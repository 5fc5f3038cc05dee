"""PowerPoint files."""

import io
from collections.abc import Iterator
from typing import Any

from desktop.documents.formats import markup
from desktop.store.attachments import Reading, Section


def pptx(name: str, data: bytes) -> Reading:
    from pptx import Presentation

    reading, unread = Reading(), 0
    for number, slide in enumerate(Presentation(io.BytesIO(data)).slides, 1):
        found = list(_texts(slide.shapes))
        unread += found.count(None)
        notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
        found += [f"Notes: {notes.text}"] if notes is not None and notes.text.strip() else []
        if text := "\n".join(each for each in found if each).replace("\v", "\n"):
            title = slide.shapes.title.text if slide.shapes.title is not None else ""
            section = Section(f"[Slide {number}]\n{text}\n\n", f"slide {number}", title[:200])
            reading.sections.append(section)
    reading.left_out += markup.images_note(unread)
    return reading


def _texts(shapes: Any) -> Iterator[str | None]:
    """None for an image, a chart or a diagram."""
    for shape in shapes:
        if hasattr(shape, "shapes"):
            yield from _texts(shape.shapes)
        elif shape.has_text_frame:
            yield shape.text_frame.text.strip()
        elif getattr(shape, "has_table", False):
            for row in shape.table.rows:
                yield " | ".join(" ".join(cell.text.split()) for cell in row.cells)
        elif not hasattr(shape, "begin_x"):  # a connecting line
            yield None
