"""Decoding, in its real helper process."""

import struct
from pathlib import Path

import numpy as np
import pytest

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from benchmarks.speech_clips import silence, write_wav
from desktop.speech import recordings
from desktop.speech.recordings import Recording, is_recording

SOUND = Path(__file__).parents[2] / "data/sound"


def decoded(source):
    with Recording("It", source, CancelToken()) as recording:
        return np.frombuffer(b"".join(recording.pieces()), "<i2"), recording.caution


@pytest.mark.parametrize("name", sorted({file.name for file in SOUND.iterdir()} - {"mute.mp4"}))
def test_each_format_gives_its_second_of_a_tone(name, tmp_path):
    (path := tmp_path / "Prøve: #1?.bin").write_bytes((SOUND / name).read_bytes())
    samples, caution = decoded(path)
    assert is_recording(path) and not caution and abs(len(samples) - 16_000) < 1000
    pitch = np.abs(np.fft.rfft(samples, 16_000)).argmax()
    assert pitch == 440 and np.abs(samples).max() > 1000


def test_a_file_that_was_cut_short_gives_what_it_has_and_says_so(tmp_path):
    whole = write_wav(tmp_path / "a.wav", [silence(20)]).read_bytes()
    samples, _ = decoded(whole[: len(whole) // 4])
    assert abs(len(samples) - 80_000) < 100
    flac = bytearray((SOUND / "tone.flac").read_bytes())
    flac[22:26] = struct.pack(">I", 8000 * 75)  # how many samples it says that it has
    assert "0:01 of its 1:15" in decoded(bytes(flac))[1]


def test_joined_files_go_on_past_the_tag_between_them():
    samples, caution = decoded((SOUND / "right.mp3").read_bytes() * 3)
    assert abs(len(samples) - 48_000) < 3000 and not caution


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is damaged, or is not a sound"),
        (b"#EXTM3U\n#EXTINF:1,\ntone.wav\n", "is damaged, or is not a sound"),
        ((SOUND / "tone.m4a").read_bytes()[:2000], "is damaged"),
        ((SOUND / "mute.mp4").read_bytes(), "has no sound"),
    ],
    ids=["empty", "playlist", "no index", "mute video"],
)
def test_what_cannot_be_played_is_refused_with_its_cause(data, cause):
    with pytest.raises(HomespunError, match=f"It {cause}"):
        decoded(data)


def test_a_long_recording_is_refused_at_once_or_as_soon_as_it_shows(monkeypatch):
    monkeypatch.setattr(recordings, "LONGEST_S", 0.5)
    with pytest.raises(HomespunError, match="is longer than"):
        Recording("It", SOUND / "tone.ogg", CancelToken())
    with pytest.raises(HomespunError, match="is longer than"):
        decoded(SOUND / "live.webm")  # which does not say how long it is


def test_text_and_pictures_are_no_recordings(tmp_path):
    for start in (b"ID3 tags", "\ufeffHi".encode("utf-16-le"), b"\0\0\0\x18ftypheic"):
        (path := tmp_path / "file").write_bytes(start)
        assert not is_recording(path)
