"""Word documents."""

import io
import re
import zipfile

from desktop.documents.formats import markup
from desktop.store.attachments import Reading

_UNREAD_IN_WORD = {
    r"word/(header|footer)\d*\.xml": (rb"<w:t[ >]", "Its page headers and footers."),
    r"word/document\d*\.xml": (rb"<m:oMath|<c:chart|<dgm:", "Its equations, charts and diagrams."),
}


def docx(name: str, data: bytes) -> Reading:
    import mammoth

    converted = mammoth.convert_to_html(
        io.BytesIO(data),
        style_map="p.Title => h1:fresh\ncomment-reference => sup",
        include_embedded_style_map=False,
        external_file_access=False,
        convert_image=mammoth.images.img_element(lambda _: {}),
    )
    reading = markup.read(converted.value.replace("↑</a>", "</a>"))
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for members, (sign, note) in _UNREAD_IN_WORD.items():
            names = (each for each in archive.namelist() if re.fullmatch(members, each))
            if any(re.search(sign, archive.read(each)) for each in names):
                reading.left_out.append(note)
    if "<ol>" in converted.value:
        reading.left_out.append("Word's own numbering: each list here counts from 1.")
    return reading
