"""A recording as a document. Only its transcript is kept."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from backends.protocol.cancel import CancelToken
from backends.protocol.events import Listener
from backends.protocol.failure import HomespunError
from backends.protocol.messages import AttachmentPart
from desktop.documents.attach import name_of
from desktop.documents.search import chunking
from desktop.inference.pool import ModelPool
from desktop.models.registry import ModelRegistry
from desktop.speech import models
from desktop.speech.recognition import recognition
from desktop.speech.recordings import Recording
from desktop.speech.settings import LANGUAGE
from desktop.speech.subtitles import clock, joined
from desktop.speech.transcription import Transcriber
from desktop.store.attachments import READER, Contents, Cue, File, Section
from desktop.store.blobs import Blobs

_PARAGRAPH_S = 40  # so a source is near enough to listen from


def attach(
    path: Path,
    blobs: Blobs,
    registry: ModelRegistry,
    pool: ModelPool,
    listener: Listener,
    cancel: CancelToken,
) -> AttachmentPart:
    with (
        Recording(name := name_of(path), path, cancel) as recording,
        recognition(pool, models.chosen(registry), listener, cancel) as engine,
    ):
        found = Transcriber(engine, registry.settings.get(LANGUAGE)).segments(recording, listener)
        cues = tuple(Cue(each.start, each.end, each.text) for each in found)
    if not cues:
        raise HomespunError("input", f"Nobody speaks in {name}.", "Attach another recording.")
    sections = list(paragraphs(cues))
    file = File(name, blobs.put(msgspec.json.encode(sections)), sum(len(s.text) for s in sections))
    left_out = tuple(filter(None, [recording.caution]))
    contents = Contents((file,), left_out=left_out, reader=READER, cues=cues)
    return AttachmentPart(name, "document", blobs.put(msgspec.json.encode(contents)))


def paragraphs(cues: Sequence[Cue]) -> Iterator[Section]:
    """Each is one passage, and begins with its time, so that the model can cite it too."""
    starts, size = [0], 0
    for at, cue in enumerate(cues):
        size += chunking.size(cue.text)
        is_full = size > 0.8 * chunking.LONGEST or cue.end - cues[starts[-1]].start > _PARAGRAPH_S
        if is_full and at > starts[-1]:
            starts.append(at)
            size = chunking.size(cue.text)
    for first, end in itertools.pairwise([*starts, len(cues)]):
        start = clock(cues[first].start)
        place = f"{start}–{clock(cues[end - 1].end)}"
        yield Section(f"[{start}]\n{joined(cues[first:end])}\n\n", place)
