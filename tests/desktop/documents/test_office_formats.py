"""One lease and one set of slides, as LibreOffice 7.4 saves them in each format."""

import pytest

from tests.support.reading import INPUTS, read

LEASE = """\
[Header: Draft lease]
# 4. Rent
  4.1 Pay monthly.
  4.2 Pay by:
    (a) transfer
    (b) cheque
The deposit is ~~900~~ 450 for 40 m^(2) and H_(2)O.
Signed in Tromsø, Москва 😀 [Comment by Tenant: Check this]
  4.3 No cash.
# 5. Form
[ ] Peanuts
[x] Shellfish
[x] Gluten [x] Milk
Floor: second
灯台(とうだい)へ
Share: (a+b)/sqrt(c)
"""
TABLE = "Shed | Tool | Count\nNorth | Rake | 4\nNorth | Spade | 9\nTotal |  | 13\n"


@pytest.mark.parametrize("kind", ["docx", "odt", "rtf"])
def test_a_lease_reads_alike_in_each_format(kind):
    reading = read("lease", (INPUTS / f"lease.{kind}").read_bytes())
    text, left_out = LEASE + TABLE, ["1 picture or drawing inside it.", "Its hidden text."]
    if kind == "rtf":
        text = text.replace("[ ] Peanuts\n[x]", " Peanuts\n")
        left_out.append("Check boxes that were saved without their ticks.")
    assert "".join(each.text for each in reading.sections).replace("\n\n", "\n") == text
    assert [each.place for each in reading.sections] == ["the page header", "4. Rent", "5. Form"]
    assert reading.left_out == left_out


@pytest.mark.parametrize("kind", ["pptx", "odp"])
def test_slides_read_alike_in_each_format(kind):
    reading = read("plan", (INPUTS / f"plan.{kind}").read_bytes())
    chart = "[Chart: Sales]\n | Rakes\nMay | 4\nJune | 7.5\n\n"
    assert [each.text for each in reading.sections] == [
        "[Slide 1]\nPlan\n- Price ~~900~~ 10^(6)\n  a) Dig\n  b) Sow\nNotes: Smile\n\n",
        f"[Slide 2, hidden]\nStock\n{TABLE}{chart}",
    ]
    places = [(each.place, each.heading) for each in reading.sections]
    assert places == [("slide 1", "Plan"), ("slide 2", "Stock")]
    assert reading.left_out == ["How its charts look. Their titles and values are read."]
    assert reading.cautions == ["Its hidden slides are included, and marked as hidden: 2."]
