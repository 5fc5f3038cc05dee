"""OpenAI's /v1/audio/transcriptions."""

from collections.abc import Callable
from typing import Literal

import msgspec
from fastapi import APIRouter, Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, Field, ValidationError
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from backends.protocol.requests import Priority
from backends.protocol.speech import Segment
from desktop.api.body import MAX_BODY_BYTES, TRANSCRIPTIONS
from desktop.api.dialect import Json
from desktop.api.dialects import sse
from desktop.api.errors import ApiError
from desktop.api.exchange import Exchange, ServerState, json_response
from desktop.speech import languages, subtitles
from desktop.speech.recognition import recognition
from desktop.speech.recordings import Recording
from desktop.speech.transcription import Transcriber

_REFUSED = {
    "timestamp_granularities[]": "only segments have times",
    "include[]": "log probabilities are given for segments, in verbose_json",
    "known_speaker_names[]": "speakers are not told apart",
    "known_speaker_references[]": "speakers are not told apart",
}


class _Fields(BaseModel):
    model: str = ""
    language: str = ""
    prompt: str = ""
    response_format: Literal["json", "text", "srt", "vtt", "verbose_json"] = "json"
    temperature: float = Field(0, ge=0, le=1)
    stream: bool = False


class _Parser(MultiPartParser):
    spool_max_size = MAX_BODY_BYTES  # so that a recording never reaches the disk


async def _read_form(http: Request) -> tuple[_Fields, str, bytes]:
    no_file = ApiError("Send the recording as `file`, in multipart/form-data.", param="file")
    if "multipart/form-data" not in http.headers.get("content-type", "").lower():
        raise no_file
    try:
        form = await _Parser(http.headers, http.stream(), max_files=8, max_fields=64).parse()
    except (MultiPartException, ValueError) as error:
        raise ApiError(f"The form is malformed: {error}") from None
    if not isinstance(file := form.get("file"), UploadFile):
        raise no_file
    for key, value in form.multi_items():
        if (reason := _REFUSED.get(key.removesuffix("[]") + "[]")) and value != "segment":
            raise ApiError(f"{key} is not supported: {reason}. Leave it out.", param=key)
    try:
        fields = _Fields.model_validate({key: value for key, value in form.items() if value})
    except ValidationError as error:
        raise RequestValidationError(
            [each | {"loc": ("body", *each["loc"])} for each in error.errors()]
        ) from None
    return fields, (file.filename or "The file")[:200], await file.read()


def router(state: ServerState) -> APIRouter:
    routes, opened = APIRouter(), Depends(state.open_exchange)

    @routes.post(TRANSCRIPTIONS)
    async def transcriptions(http: Request, exchange: Exchange = opened) -> Response:
        fields, name, data = await _read_form(http)
        language, served, cancel = (
            languages.code_for(fields.language),
            state.served,
            exchange.cancel,
        )
        model = await exchange.run(lambda: served.speech_model(fields.model))
        exchange.model = model.name

        def transcribe(heard: Callable[[Segment], object]) -> tuple[list[Segment], Json]:
            with (
                Recording(name, data, cancel) as recording,
                recognition(
                    served.pool, model, lambda _: None, cancel, Priority.API, exchange.client
                ) as engine,
            ):
                transcriber = Transcriber(engine, language, fields.prompt, fields.temperature)
                segments = []
                for segment in transcriber.segments(recording, lambda _: None):
                    segments.append(segment)
                    heard(segment)
            if recording.caution:  # the response has no place for a warning
                raise ApiError(f"{name}: {recording.caution} Save it again.", param="file")
            return segments, {
                "language": languages.NAMES.get(transcriber.main_language, "").lower(),
                "duration": round(recording.seconds, 2),
            }

        if fields.stream:
            return sse.response(exchange.report(lambda post: _stream(transcribe, post), _error))
        return _response(fields, *await exchange.run(lambda: transcribe(lambda _: None)))

    return routes


def _response(fields: _Fields, segments: list[Segment], about: Json) -> Response:
    text, form = subtitles.joined(segments), fields.response_format
    if form in ("text", "srt", "vtt"):
        return PlainTextResponse(
            f"{text}\n" if form == "text" else subtitles.FORMATS[form](segments)
        )
    body: Json = {"text": text, "usage": {"type": "duration", "seconds": round(about["duration"])}}
    if form == "verbose_json":
        listed = [
            {"id": number, "seek": round(100 * each.start), **msgspec.to_builtins(each)}
            for number, each in enumerate(segments)
        ]
        body |= {"task": "transcribe", **about, "segments": listed}
    return json_response(body)


def _stream(
    transcribe: Callable[[Callable[[Segment], object]], tuple[list[Segment], Json]],
    post: Callable[[bytes], None],
) -> bytes:
    is_first = True

    def heard(segment: Segment) -> None:
        nonlocal is_first
        delta, is_first = segment.text.lstrip() if is_first else segment.text, False
        post(sse.event({"type": "transcript.text.delta", "delta": delta}))

    return sse.event(
        {"type": "transcript.text.done", "text": subtitles.joined(transcribe(heard)[0])}
    )


def _error(error: ApiError) -> bytes:
    return sse.event({"error": {"message": error.message, "code": error.code}})
