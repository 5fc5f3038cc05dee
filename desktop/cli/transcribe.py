"""`homespun transcribe`: speech to text."""

from pathlib import Path

import click

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from desktop.cli.ending import stopping_when_ended
from desktop.cli.home import open_app
from desktop.cli.options import json_option
from desktop.cli.output import Reporter, print_json, tell, write
from desktop.common.text_input import well_formed
from desktop.speech import languages, models, subtitles
from desktop.speech.recognition import recognition
from desktop.speech.recordings import Recording
from desktop.speech.settings import LANGUAGE
from desktop.speech.transcription import Transcriber


def language_code(
    _context: click.Context, _parameter: click.Parameter, typed: str | None
) -> str | None:
    try:
        return typed and languages.code_for(typed)
    except HomespunError as error:
        raise click.BadParameter(str(error.failure)) from None


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--model", help="A speech model, such as openai/whisper-base. It is fetched if need be."
)
@click.option("--language", metavar="CODE", callback=language_code, help="`auto` detects it.")
@click.option("--prompt", default="", help="Names and terms, spelt as they should be.")
@click.option("--format", "form", type=click.Choice(list(subtitles.FORMATS)), default="txt")
@json_option
def transcribe(
    file: Path, model: str | None, language: str | None, prompt: str, form: str, as_json: bool
) -> None:
    """Write down what is said in a sound or video file."""
    cancel = CancelToken()
    with (
        stopping_when_ended(),
        open_app() as app,
        Recording(well_formed(file.name), file, cancel) as recording,
        Reporter() as reporter,
    ):
        registry = app.registry
        chosen = (
            models.named(model, registry, reporter, cancel) if model else models.chosen(registry)
        )
        language = app.settings.get(LANGUAGE) if language is None else language
        with recognition(app.pool, chosen, reporter, cancel) as engine:
            transcriber = Transcriber(engine, language, well_formed(prompt))
            segments = list(transcriber.segments(recording, reporter))
    if recording.caution:
        tell(f"{recording.name}: {recording.caution}")
    if not segments:
        tell(f"Nobody speaks in {recording.name}.")
    if not as_json:
        write(subtitles.FORMATS[form](segments))
        return
    print_json(
        {
            "text": subtitles.joined(segments),
            "language": transcriber.main_language or None,
            "segments": [
                {"start": s.start, "end": s.end, "text": s.text.strip()} for s in segments
            ],
            "duration": round(recording.seconds, 2),
            "model": chosen.name,
        }
    )
