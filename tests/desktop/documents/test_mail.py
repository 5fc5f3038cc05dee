import struct
from email.message import EmailMessage

import pytest

from backends.protocol.failure import HomespunError
from tests.support.containers import ole_of
from tests.support.reading import INPUTS, read, text_of


def letter(subject, body):
    message = EmailMessage()
    message["Subject"] = subject
    message.set_content(body)
    return message


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("name", ["a.eml", "a.txt", "1700000000.M1"])
def test_an_encoded_message_is_its_subject_people_and_body(name, line_end):
    data = (INPUTS / "eml-encoded-a.eml").read_bytes().replace(b"base64", b"base64 ")
    assert text_of(name, line_end.join(data.splitlines())) == (
        "Subject: Größe der Bühne\nFrom: a@example.org\nTo: b@example.org\n\n"
        "Die Bühne ist zwölf Meter breit, und die Tür öffnet um 19 Uhr.\n\n"
    )


def test_the_body_comes_once_and_attachments_are_named():
    message = letter("Rent", "900 450")
    message.add_alternative("<p hidden>Preview</p><s>900</s> 450", subtype="html")
    message.add_alternative("BEGIN:VCALENDAR", subtype="calendar")
    message.add_attachment(b"%PDF-", "application", "pdf", filename="Übersicht.pdf")
    message.add_attachment(letter("Earlier", "It was 900."))
    assert text_of("a.eml", bytes(message)) == (
        "Subject: Rent\n\n~~900~~ 450\n\n[Enclosed message]\nSubject: Earlier\n\nIt was 900.\n\n"
    )
    assert read("a.eml", bytes(message)).left_out == [
        "Its hidden text.",
        "Attached to it: a file of type text/calendar, Übersicht.pdf.",
    ]


def test_charsets_are_honoured_as_mail_programs_mean_them():
    head = "Subject: Re: =?gb2312?B?1uzpRrv5?=\r\nFrom: Bühne <a@example.org>\r\n"
    head += "Content-Type: text/plain; charset=iso-8859-1; format=flowed\r\n\r\n"
    assert text_of("a.eml", head.encode() + b"It is \r\n5 \x80.\r\n-- \r\nA") == (
        "Subject: Re: 朱镕基\nFrom: Bühne <a@example.org>\n\nIt is 5 €.\n-- \nA\n\n"
    )
    named = "Content-Type: image/png; name=Bühne.png\nSubject: A\n\n"
    assert read("a.eml", named.encode()).left_out == ["Attached to it: Bühne.png."]


def test_each_message_of_a_mailbox_has_its_place():
    box = "".join(f"From - Mon Jan 1\nSubject: {n}\n\n>From here\n\n" for n in "AB")
    sections = read("a.mbox", box.encode()).sections
    assert [(each.text, each.place, each.heading) for each in sections[1::2]] == [
        ("From here\n\n", "message 1", "A"),
        ("From here\n\n", "message 2", "B"),
    ]


def test_a_page_saved_as_one_file_has_its_styles_and_frames():
    page = EmailMessage()
    html = "<link rel=stylesheet href=cid:css><b>900</b><iframe src=cid:frame></iframe>"
    page.set_content(html, subtype="html")
    page.add_related("b {text-decoration: line-through}", subtype="css", cid="<css>")
    page.add_related("450", subtype="html", cid="<frame>")
    assert text_of("export.doc", bytes(page)) == "~~900~~\n\n450\n\n"
    assert read("a.mht", bytes(page)).left_out == []


def test_a_note_or_a_patch_that_looks_like_mail_is_passed_on():
    for name, text in (("a.txt", "Subject: tea\n\n=41"), ("a.patch", "MIME-Version: 1.0\n\n+a")):
        assert text_of(name, text.encode()) == text


def test_an_encrypted_body_is_named():
    data = b"Subject: A\nContent-Type: application/pkcs7-mime\n\nMIAGCSqG"
    assert text_of("a.eml", data) == "Subject: A\n\n"
    assert read("a.eml", data).left_out == ["Its encrypted or sealed text."]


@pytest.mark.parametrize("depth", [40, 2000])
def test_endless_enclosures_are_refused(depth):
    with pytest.raises(HomespunError, match="nested too deeply"):
        read("a.eml", b"Content-Type: message/rfc822\n\n" * depth)


def test_an_outlook_message_reads_like_any_other():
    texts = {"0037": "Größe", "0C1A": "Stage", "0C1F": "a@example.org", "1000": "900 450"}
    streams = {f"__substg1.0_{tag}001F": text.encode("utf-16-le") for tag, text in texts.items()}
    streams["__properties_version1.0"] = struct.pack("<32xI4xQ", 0x00390040, 116444736 * 10**9)
    streams["__attach_version1.0_#00000000/__substg1.0_3707001E"] = b"plan.pdf"
    head = "Subject: Größe\nFrom: Stage <a@example.org>\nDate: 1970-01-01 00:00:00 UTC\n\n"
    assert text_of("a.msg", ole_of(streams)) == head + "900 450\n"
    streams["__substg1.0_10130102"] = b"<s>900</s> 450"
    assert text_of("a.msg", ole_of(streams)) == head + "~~900~~ 450\n\n"
    assert read("a.msg", ole_of(streams)).left_out == ["Attached to it: plan.pdf."]
