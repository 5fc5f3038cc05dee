"""E-mail, mailboxes, and web pages saved as one MIME file."""

import email
import re
from collections.abc import Iterator
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from urllib.parse import urljoin

from backends.protocol.failure import HomespunError
from desktop.common.text_input import decode_text, well_formed
from desktop.documents.formats import too_deep, too_long
from desktop.documents.formats.omissions import Omissions
from desktop.documents.formats.web import charsets, markup
from desktop.store.attachments import LONGEST_TEXT, Reading, Section

DEEPEST = 32
_LONGEST_HEADER = 20_000
_SHOWN_HEADERS = ("Subject", "From", "To", "Cc", "Bcc", "Reply-To", "Date")
_NEXT_MESSAGE = re.compile(rb"^From \S[^\n]*\n(?=[!-9;-~]++:)", re.M)
_SEALED = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
_BODY = re.compile("multipart/.*|text/(plain|markdown|enriched|rtf|.*html)")
_TEXT = ("text/plain", "text/html", "text/markdown", "text/rfc822-headers")


def read(name: str, data: bytes, encoding: str) -> Reading:
    data = data.removeprefix(b"\xef\xbb\xbf").lstrip()
    if length := re.match(rb"(\d{1,9}) *\n", data):  # Apple Mail's, with its own notes at the end
        data = data[length.end() :][: int(length[1])]
    messages = list(filter(None, _NEXT_MESSAGE.split(data))) if data[:5] == b"From " else [data]
    mail, sections, size = _Mail(name, encoding), [], 0
    for number, source in enumerate(messages, 1):
        if len(messages) > 1:
            source = re.sub(rb"(?m)^>(>*+From )", rb"\1", source)
        message = email.message_from_bytes(source)
        subject = mail.header(message, "Subject")[:120]
        for section in mail.message(message, 0):
            place = f"message {number}" if len(messages) > 1 else section.place
            heading = " > ".join(dict.fromkeys(filter(None, (subject, section.heading))))
            sections.append(Section(section.text, place or "the start", heading, section.is_menu))
            if (size := size + len(section.text)) > LONGEST_TEXT:
                raise too_long(name)
    notes = ["Its encrypted or sealed text."] * mail.is_sealed + mail.omitted.notes()
    return Reading(sections, left_out=notes, encoding=encoding or mail.guess)


class _Mail:
    def __init__(self, name: str, encoding: str) -> None:
        self.omitted, self.is_sealed, self.guess = Omissions(), False, ""
        self._name, self._encoding = name, encoding

    def message(self, message: Message, depth: int) -> Iterator[Section]:
        values = {field: self.header(message, field) for field in _SHOWN_HEADERS}
        lines = [f"{field}: {value}\n" for field, value in values.items() if value]
        if lines:
            yield Section("[Enclosed message]\n" * bool(depth) + "".join(lines) + "\n")
        yield from self._part(message, {}, depth + 1)

    def header(self, message: Message, field: str) -> str:
        values = (value for key, value in message.raw_items() if key.lower() == field.lower())
        return self._words(", ".join(values))

    def _words(self, raw: str) -> str:
        """Not by `email.policy.default`, which knows fewer charsets and fails at odd addresses."""
        text = self._unicode(raw)
        try:
            words = decode_header(" ".join(text.split()))
        except HeaderParseError:
            return text
        pieces = (
            word
            if isinstance(word, str)
            else self._decoded(word, charsets.codec(label.partition("*")[0]))
            if label
            else word.decode("raw-unicode-escape", "replace")
            for word, label in words
        )
        return " ".join(well_formed("".join(pieces)).split())

    def _unicode(self, raw: str) -> str:
        text = raw[:_LONGEST_HEADER] + "…" * (len(raw) > _LONGEST_HEADER)
        has_bytes = re.search("[\udc80-\udcff]", text)
        return self._decoded(text.encode("utf-8", "surrogateescape"), "") if has_bytes else text

    def _decoded(self, data: bytes, declared: str, is_body: bool = False) -> str:
        """A header's word or two in a legacy charset can pass for UTF-8 by chance."""
        try:
            if is_body and declared and not self._encoding:
                return charsets.decoded(data, self._name, declared)[0]
            text, guess = decode_text(data, self._name, self._encoding or declared)
        except HomespunError:  # one bad part must not cost a whole mailbox
            self.omitted.attachments.append("a part that is not legible")
            return ""
        self.guess = self.guess or guess or ""
        return text

    def _text(self, part: Message) -> str:
        if transfer := part["Content-Transfer-Encoding"]:  # Python misses "base64 "
            part.replace_header("Content-Transfer-Encoding", str(transfer).strip())
        data = part.get_payload(decode=True)
        data = data if isinstance(data, bytes) else b""
        declared = charsets.codec(part.get_content_charset(""))
        if part.get_content_subtype() == "html":
            declared = declared or charsets.of_page(data)
        return self._decoded(data, declared, is_body=True)

    def _part(self, part: Message, beside: dict[str, Message], depth: int) -> Iterator[Section]:
        if depth > DEEPEST:
            raise too_deep(self._name)
        kind, inner = part.get_content_type(), _parts(part)
        is_attached = part.get_content_disposition() == "attachment" or bool(part.get_filename())
        if kind in _SEALED:
            self.is_sealed = True
        elif kind == "message/delivery-status":
            yield from (Section(well_formed(str(block))) for block in inner)
        elif kind in ("message/rfc822", "message/global") and inner:
            yield from self.message(inner[0], depth)
        elif kind == "multipart/alternative" and inner:
            yield from self._best(inner, beside, depth)
        elif kind == "multipart/related" and inner:
            yield from self._related(inner, depth)
        elif inner:
            for each in inner:
                yield from self._part(each, beside, depth + 1)
        elif kind == "text/html" and not is_attached:
            yield from self._page(part, beside)
        elif (kind in _TEXT or kind.startswith("multipart/")) and not is_attached:
            if text := _unwrapped(self._text(part), part).strip("\n").rstrip():
                yield Section(text + "\n\n")
        else:
            self._name_attachment(part)

    def _name_attachment(self, part: Message) -> None:
        spelled = Message()  # or raw UTF-8 in a name would come back as question marks
        for field, value in part.raw_items():
            spelled[field] = self._unicode(value)
        name = self._words(spelled.get_filename(""))
        self.omitted.attachments.append(name or f"a file of type {part.get_content_type()}")

    def _best(self, forms: list[Message], beside: dict[str, Message], depth: int) -> list[Section]:
        """Mail programs show the HTML, where there is one."""
        found: list[Section] = []
        for form in sorted(forms, key=_rank):
            if not found or not _BODY.fullmatch(form.get_content_type()):  # such as an invitation
                found += self._part(form, beside, depth + 1)
        return found

    def _related(self, parts: list[Message], depth: int) -> Iterator[Section]:
        """A page with its pictures, style sheets and frames."""
        beside = {str(part["Content-Location"]): part for part in parts}
        beside |= {"cid:" + str(part["Content-ID"]).strip("<> "): part for part in parts}
        first = len(self.omitted.embedded)
        for part in parts:
            is_page = part.get_content_type() == "text/html" or part.is_multipart()
            if part is parts[0] or is_page or part.get_content_disposition() == "attachment":
                yield from self._part(part, beside, depth + 1)
            elif part.get_filename() and part.get_content_maintype() != "image":
                self._name_attachment(part)
        pages = [key for key, part in beside.items() if part.get_content_type() == "text/html"]
        were_read = {key.rpartition("/")[2] for key in pages}
        self.omitted.embedded[first:] = [
            name
            for name in self.omitted.embedded[first:]
            if name.rpartition("/")[2] not in were_read
        ]

    def _page(self, part: Message, beside: dict[str, Message]) -> list[Section]:
        def find(address: str) -> Message | None:
            try:
                return beside.get(address) or beside.get(urljoin(location, address))
            except ValueError:
                return None

        def linked(address: str) -> str | None:
            found = find(address)
            return None if found is None else self._text(found)

        location = str(part.get("Content-Location", ""))
        return markup.sections(self._text(part), self.omitted, linked, with_title=False)


def _parts(part: Message) -> list[Message]:
    payload = part.get_payload() if part.is_multipart() else []
    return [each for each in payload if isinstance(each, Message)]


def _rank(form: Message) -> int:
    kind = form.get_content_type()
    return 0 if form.is_multipart() else 1 if kind == "text/html" else 2 if kind in _TEXT else 3


def _unwrapped(text: str, part: Message) -> str:
    """In format=flowed, a space at a line's end says that the paragraph goes on."""
    if str(part.get_param("format", "")).lower() != "flowed":
        return text
    joint = "" if str(part.get_param("delsp", "")).lower() == "yes" else " "
    return re.sub(r"(?<!\n--) \n(?![>\n])", joint, re.sub("(?m)^ ", "", text))
