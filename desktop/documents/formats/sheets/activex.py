"""ActiveX check boxes and option buttons, as [MS-OFORMS] describes their MorphData."""

import struct
import uuid

CLASSES = [uuid.UUID(f"8bd21d{n}-ec42-11ce-9e0d-00aa006002f3") for n in (40, 50)]
# The bytes that each property takes, if its bit is set.
_SIZES = [4, 4, 4, 4, 1, 1, 1, 1, 0, 2, 4, 2, 2, 2, 2, 2, 1, 1, 1, 0, 1, 1, 4, 4, 4, 4, 4, 2, 2, 2]
_SIZES += [0, 0, 4]
_EXTENT, _VALUE, _CAPTION = 8, 22, 23
_IS_NARROW = 1 << 31


def check_box(data: bytes) -> tuple[bool, str] | None:
    """Its tick and its label. None for any other control."""
    if len(data) < 28 or uuid.UUID(bytes_le=data[:16]) not in CLASSES:
        return None
    (present,) = struct.unpack_from("<Q", data, 20)
    at, properties = 28, {}
    for bit, size in enumerate(_SIZES):
        if size and present >> bit & 1:
            at += -at % size
            properties[bit] = int.from_bytes(data[at : at + size], "little")
            at += size
    at += 8 * (present >> _EXTENT & 1)
    texts = []
    for bit in (_VALUE, _CAPTION):
        is_narrow, size = divmod(properties.get(bit, 0), _IS_NARROW)
        at += -at % 4
        texts.append(
            data[at : at + size].decode("latin-1" if is_narrow else "utf-16-le", "replace")
        )
        at += size
    return texts[0] == "1", texts[1]
