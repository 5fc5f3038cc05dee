import io

import pptx

from tests.support.files import picture, saved
from tests.support.reading import read, text_of


def test_slides_with_groups_tables_notes_and_an_image():
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text = "Plan"
    slide.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Inside"
    slide.shapes.add_table(1, 2, 0, 0, 9, 9).table.cell(0, 1).text = "x"
    slide.shapes.add_picture(io.BytesIO(picture("red")), 0, 0)
    slide.notes_slide.notes_text_frame.text = "Smile"
    assert text_of("a.pptx", saved(deck)) == "[Slide 1]\nPlan\nInside\n | x\nNotes: Smile\n\n"
    assert read("a.pptx", saved(deck)).left_out == ["1 picture or drawing inside it."]
