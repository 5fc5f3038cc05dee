"""Whisper tiny in its real engine, on people's speech."""

import io
import json

import numpy as np
import openai
import pytest
from msgspec.structs import replace

from backends.convert.whisper import mel_filters
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Cancelled, HomespunError
from backends.protocol.messages import Message
from backends.protocol.options import LoadOptions
from benchmarks.speech_clips import error_rate, silence, word_errors, words, write_wav
from desktop.chat.transfer.chat_json import as_json, from_document
from desktop.documents import wording
from desktop.speech.recognition import recognition
from desktop.speech.subtitles import joined
from desktop.speech.transcription import Transcriber
from tests.released.test_surface import terminal  # noqa: F401 (a fixture)
from tests.support import speech
from tests.support.api import serving_here
from tests.support.speech import HIMSELF, YOUNG_MAN, clip


@pytest.fixture
def model(registry, whisper_gguf):
    return speech.install(registry, whisper_gguf)


def test_errors_are_counted_in_words():
    assert word_errors(words("Mr. Lee, a b c d"), words("mister lee x b d e f")) == 4


def test_the_mel_filters_are_the_models_own(whisper):
    published = json.loads((whisper / "preprocessor_config.json").read_text())["mel_filters"]
    assert np.allclose(mel_filters(80), published, atol=1e-7)


def test_a_long_recording_loses_no_words_and_silence_and_noise_give_none(app, model):
    dice, clips = np.random.default_rng(0), speech.clips()
    hiss, times = dice.normal(0, 2000, 320_000), np.arange(320_000) / 16_000
    knocks = hiss * np.exp(-40 * (times % 0.7)) * 3
    noise = [each.astype("<i2").tobytes() for each in (hiss, knocks, 6000 * np.sin(377 * times))]
    talk = [each.samples() + silence(0.1) for each in clips + clips[:2]]
    with recognition(app.pool, model, print, CancelToken()) as engine:
        assert not list(Transcriber(engine).segments_in([*noise, silence(60)]))
        found = list((transcriber := Transcriber(engine)).segments_in([silence(40), *talk]))
        assert [each.runner for each in app.pool.occupants()] == [engine.runner]
    said = " ".join(each.text for each in clips + clips[:2])
    assert error_rate([said], [joined(found)]) < 0.15, joined(found)
    assert abs(len(words(joined(found))) - len(words(said))) <= 3
    assert transcriber.main_language == "en"
    assert 39.5 < found[0].start < 41 and 74 < found[-1].end < 76


def test_the_command_converts_a_model_and_gives_each_form(terminal, whisper):  # noqa: F811
    path = clip(HIMSELF).path
    assert "homespun pull" in terminal.call("transcribe", path, status=1).err
    found = terminal.json("transcribe", path, "--model", whisper)
    assert words(found["text"])[:5] == words(clip(HIMSELF).text)[:5] and found["language"] == "en"
    assert [each["text"] for each in found["segments"]] == [found["text"]]
    subtitles = terminal.call("transcribe", path, "--language", "en-GB", "--format", "vtt").out
    assert subtitles.startswith("WEBVTT\n\n00:00:00.000 --> 00:00:0") and found["text"] in subtitles
    assert "such as en" in terminal.call("transcribe", path, "--language", "xx", status=2).err


def test_a_model_of_another_kind_is_refused_either_way(terminal, model, dummy):  # noqa: F811
    path = clip(HIMSELF).path
    assert (
        "not a speech model" in terminal.call("transcribe", path, "--model", dummy(), status=1).err
    )
    assert "is a speech model" in terminal.call("run", model.name, "Hi", status=1).err


def test_a_recording_is_a_document_that_keeps_its_times_and_not_its_sound(app, model, tmp_path):
    path = write_wav(tmp_path / "talk.wav", [silence(65), clip(YOUNG_MAN).samples()])
    events, cancel, blobs = [], CancelToken(), app.chats.blobs
    with pytest.raises(Cancelled):
        app.documents.attach(path, lambda e: e.stage == "transcribe" and cancel.cancel(), cancel)
    part = app.documents.attach(path, events.append, CancelToken())
    assert (events[-1].stage, events[-1].done, events[-1].total) == ("transcribe", 67, 68)
    assert "[1:04]\nHe was not" in "".join(wording.whole(part, blobs))
    assert sum(file.stat().st_size for file in blobs.files()) < 1000
    chat = app.chats.create("Talk")
    app.chats.add(chat.id, None, Message.of("user", "Who?", after=(part,)))
    again = from_document(json.loads(as_json(app.chats.whole(app.chats.get(chat.id)))))
    assert again.messages[0].message.attachments == (part,) and not blobs.missing([part])
    with pytest.raises(HomespunError, match=r"Nobody speaks in quiet\.wav"):
        app.documents.attach(write_wav(tmp_path / "quiet.wav", [silence(2)]), print, CancelToken())


def test_a_model_given_to_serve_by_its_path_is_listed_and_is_the_usual_one(app, model):
    served = app.served_models(dict, lambda _: LoadOptions())
    served.given_auxiliary = given = replace(model, name=model.path)
    assert (served.everything(), served.speech_model("whisper-1")) == ([given, model], given)


def test_openais_client_gets_each_format(app, model, dummy):
    sound = clip(YOUNG_MAN).path.read_bytes()
    with serving_here(app, dummy()) as clients:

        def create(file=sound, model="whisper-1", **fields):
            upload = "a.wav", io.BytesIO(file)
            return clients.openai.audio.transcriptions.create(file=upload, model=model, **fields)

        verbose = create(response_format="verbose_json", timestamp_granularities=["segment"])
        (segment,), text = verbose.segments, verbose.text
        assert (verbose.language, verbose.duration) == ("english", 2.99) and segment.tokens
        assert text.startswith("He was not") and 2 < segment.end < 3
        assert create(model="whisper-tiny", language="en").text == text
        assert create(response_format="text") == f"{text}\n"
        assert create(response_format="srt").startswith("1\n00:00:00,000 --> 00:00:02,")
        *deltas, done = create(stream=True)
        assert "".join(each.delta for each in deltas) == done.text == text
        for fields, cause in (
            ({"file": b"words"}, "not a sound"),
            ({"language": "xx"}, "does not know the language"),
            ({"language": "yue"}, "does not know the language"),
            ({"temperature": 7}, "temperature"),
            ({"response_format": "diarized_json"}, "response_format"),
            ({"timestamp_granularities": ["word"]}, "only segments"),
        ):
            with pytest.raises(openai.BadRequestError, match=cause):
                create(**fields)
        with pytest.raises(openai.NotFoundError, match="whisper-1"):
            create(model="dummy")
        assert clients.http.post("/v1/audio/transcriptions", json={}).status_code == 400
        assert model.name in [each.id for each in clients.openai.models.list()]
