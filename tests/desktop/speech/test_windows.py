"""Cutting audio into windows, and a transcript's forms. The detector here hears any sound."""

import itertools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from backends.protocol.speech import FRAME, SAMPLE_RATE, Recognised, Segment
from desktop.documents.recordings import paragraphs
from desktop.documents.search import chunking
from desktop.speech import subtitles
from desktop.speech.transcription import Transcriber
from desktop.speech.windows import FRAME_S
from desktop.store.attachments import Cue


class Numbers:
    """A word is a run of samples with its number. It leaves all past `most` words for later."""

    def __init__(self, most=1000):
        self.most, self.windows = most, []

    def detect_voice(self, samples):
        return [float(each) for each in np.frombuffer(samples, "<i2")[::FRAME] > 0]

    def transcribe(self, request):
        self.windows.append(len(request.samples) / 2 / SAMPLE_RATE)
        found, at = [], 0
        for word, run in itertools.groupby(np.frombuffer(request.samples, "<i2")[::FRAME]):
            start, at = at, at + len(list(run))
            found += [
                Segment(start * FRAME_S, at * FRAME_S, f" {word}", (0,) * (at - start))
            ] * bool(word)
        return Recognised("en", found[: self.most], len(found) > self.most)


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.integers(12, 300), st.sampled_from([2, 5, 30, 200])), max_size=25),
    st.integers(20_000, 400_000),
    st.sampled_from([2, 1000]),
)
def test_each_word_comes_once_and_at_its_time(words, piece, most):
    frames, starts = [0] * 40, []
    for number, (length, pause) in enumerate(words, 1):
        starts.append(len(frames) * FRAME_S)
        frames += [number] * length + [0] * pause
    sound, engine = np.repeat(np.array(frames, "<i2"), FRAME).tobytes(), Numbers(most)
    pieces = (sound[at : at + 2 * piece] for at in range(0, len(sound), 2 * piece))
    found = list(Transcriber(engine).segments_in(pieces))
    assert [int(each.text) for each in found] == list(range(1, len(words) + 1))
    assert np.allclose([each.start for each in found], starts, atol=0.01)
    assert max(engine.windows, default=0) <= 30


def test_a_window_in_which_speech_was_skipped_is_heard_again_in_parts():
    class Skipping(Numbers):
        def transcribe(self, request):
            found = super().transcribe(request)
            first, last = found.segments[0], found.segments[-1]
            skipped = [Segment(first.start, last.end, first.text, (0,))]
            return Recognised("en", skipped) if self.windows[-1] > 20 else found

    frames = [each for number in range(1, 13) for each in [number] * 60 + [0] * 10]
    found = Transcriber(Skipping()).segments_in(
        [np.repeat(np.array(frames, "<i2"), FRAME).tobytes()]
    )
    assert subtitles.joined(found) == " ".join(map(str, range(1, 13)))


def test_speech_with_no_pause_is_cut_where_it_is_quietest():
    sound = np.repeat(np.array([900] * 700 + [1] * 3 + [800] * 700, "<i2"), FRAME).tobytes()
    found = Transcriber(Numbers()).segments_in([sound])
    assert subtitles.joined(found) == "900 1 1 800"


def test_subtitles_keep_their_text_as_text():
    cues = [Cue(0.5, 59.9996, " A <b> --> B"), Cue(3661.25, 3661.25, " two\n\nlines")]
    assert subtitles.as_srt(cues) == (
        "1\n00:00:00,500 --> 00:01:00,000\nA <b> → B\n\n"
        "2\n01:01:01,250 --> 01:01:01,260\ntwo lines\n\n"
    )
    assert subtitles.as_vtt(cues[:1]) == (
        "WEBVTT\n\n00:00:00.500 --> 00:01:00.000\nA &lt;b&gt; --&gt; B\n\n"
    )


def test_each_passage_of_a_transcript_has_its_times():
    cues = [Cue(15 * n, 15 * n + 9, f" Point {n} was made.") for n in range(242)]
    found = list(chunking.passages("talk.mp3", paragraphs(cues)))
    assert (found[0].place, found[-1].place) == ("0:00–0:39", "1:00:00–1:00:24")
    assert found[1].text == "[0:45]\nPoint 3 was made. Point 4 was made. Point 5 was made."
