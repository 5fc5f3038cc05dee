"""Zip and OLE containers around given members."""

import io
import struct
import zipfile

_FREE, _END = 0xFFFFFFFF, 0xFFFFFFFE
_STREAM_BYTES = 4096  # a shorter stream would belong in the mini stream


def zip_of(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def ole_of(streams):
    """Version 4, with each stream padded to one sector. "a/b" is b in storage a."""
    entries, sectors = {"": {"name": "Root Entry", "kind": 5}}, []
    for path, data in streams.items():
        folder = path.rpartition("/")[0]
        for key, parent in [(folder, "")] * (folder not in entries) + [(path, folder)]:
            entries[key] = {"name": key.rpartition("/")[2], "kind": 1}
            entries[key]["next"] = entries[parent].get("child", _FREE)
            entries[parent]["child"] = len(entries) - 1
        entries[path] |= {"kind": 2, "start": 2 + len(sectors), "size": _STREAM_BYTES}
        sectors.append(data)
    directory = b"".join(
        struct.pack(
            "<64sHBBIII36xIQ",
            entry["name"].encode("utf-16-le"),
            *(2 * len(entry["name"]) + 2, entry["kind"], 1),
            *(_FREE, entry.get("next", _FREE), entry.get("child", _FREE)),
            *(entry.get("start", _END), entry.get("size", 0)),
        )
        for entry in entries.values()
    )
    header = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + struct.pack(
        "<16x5H6x10I", 62, 4, 0xFFFE, 12, 6, 1, 1, 1, 0, _STREAM_BYTES, _END, 0, _END, 0, 0
    )
    table = struct.pack("<I", 0xFFFFFFFD) + struct.pack("<I", _END) * (1 + len(sectors))
    parts = [header.ljust(512, b"\xff"), table.ljust(_STREAM_BYTES, b"\xff"), directory, *sectors]
    return b"".join(part.ljust(_STREAM_BYTES, b"\0") for part in parts)
