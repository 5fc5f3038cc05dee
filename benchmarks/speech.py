"""Speech recognition: its errors, its speed beside its peers, and an hour's recording.

    python -m benchmarks.speech accuracy|speed|length [--peers PYTHON] [--model FOLDER]

PYTHON has torch, transformers and faster-whisper. Without it they are left out.
"""

import argparse
import contextlib
import json
import statistics
import struct
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import psutil
from gguf.vocab import bytes_to_unicode

from backends.engines.whisper.model import legacy_fields
from backends.formats import whisper
from backends.formats.gguf_header import read_header
from backends.hardware import cores
from backends.protocol.cancel import CancelToken
from benchmarks import speech_clips
from benchmarks.common import empty_home, median_text, prepared
from benchmarks.peers import programs
from benchmarks.speech_clips import error_rate, silence, write_wav
from bootstrap import assets
from desktop.app import App
from desktop.models.model import Model
from desktop.speech.recognition import recognition
from desktop.speech.subtitles import joined
from desktop.speech.transcription import Transcriber

_PEERS = Path(speech_clips.__file__).with_name("peers") / "speech_peers.py"


def _peer(python: str, *arguments: object) -> Any:
    command = [python, "-P", str(_PEERS), *map(str, arguments)]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def accuracy(model: Model, folder: Path, flags: argparse.Namespace) -> None:
    for name, clips in (("LibriVox", speech_clips.librivox()), ("Prompts", speech_clips.prompts())):
        said, sounds = [clip.text for clip in clips], [clip.samples() for clip in clips]
        with App(print) as app, recognition(app.pool, model, lambda _: None, CancelToken()) as ours:
            heard = {"Homespun": [joined(Transcriber(ours).segments_in([s])) for s in sounds]}
        if flags.peers:
            files = [write_wav(folder / f"{n}.wav", [each]) for n, each in enumerate(sounds)]
            heard["transformers"] = _peer(flags.peers, "transformers", flags.model, *files)
        rates = ", ".join(f"{who} {error_rate(said, texts):.1%}" for who, texts in heard.items())
        print(
            f"{name}, {len(clips)} clips, {len(speech_clips.words(' '.join(said)))} words: {rates}"
        )


def _recording(path: Path, times: int = 1) -> tuple[Path, str, float]:
    """Every clip in turn, with a breath between."""
    clips = speech_clips.librivox() + speech_clips.prompts()
    sounds = [clip.samples() + silence(0.2) for clip in clips] * times
    said = " ".join(clip.text for clip in clips * times)
    return write_wav(path, sounds), said, sum(map(len, sounds)) / len(silence(1))


def _ours(model: Model, path: Path) -> tuple[str, float, float]:
    """The whole command: its text, seconds, and the most megabytes in all of its processes."""
    command = [sys.executable, "-m", "desktop", "transcribe", str(path), "--model", model.path]
    began, peak = time.perf_counter(), 0
    with path.with_suffix(".txt").open("w+") as output:
        process = psutil.Popen(command, stdout=output, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error, psutil.TimeoutExpired):
                peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children())))
                process.wait(0.25)
        output.seek(0)
        return output.read(), time.perf_counter() - began, peak / 1e6


def _for_whisper_cli(model: Model, target: Path) -> Path:
    """The same weights in its own format, which has the vocabulary too."""
    values = read_header(Path(model.path)).values
    byte_of = {character: byte for byte, character in bytes_to_unicode().items()}
    tokens = json.loads(values[whisper.TOKENIZER])["model"]["vocab"]
    pieces = [bytes(byte_of[c] for c in token) for token in sorted(tokens, key=tokens.get)]
    fields = list(legacy_fields(Path(model.path), values))
    after_filters = 1 + next(at for at, each in enumerate(fields) if not isinstance(each, bytes))
    listed = b"".join(struct.pack("<I", len(piece)) + piece for piece in pieces)
    fields[after_filters] = struct.pack("<i", len(pieces)) + listed
    target.write_bytes(b"".join(map(bytes, fields)))
    return target


def speed(model: Model, folder: Path, flags: argparse.Namespace) -> None:
    path, said, seconds = _recording(folder / "all.wav")
    weights = _for_whisper_cli(model, folder / "model.bin")
    command = [str(programs.whisper_cli()), "-m", str(weights), str(path)]

    def cli(*more: str) -> tuple[str, float]:
        began = time.perf_counter()
        threads = "-t", str(cores.thread_count())
        lines = subprocess.run([*command, *threads, *more], capture_output=True, text=True).stdout
        return " ".join(
            each.partition("]")[2] for each in lines.splitlines()
        ), time.perf_counter() - began

    rivals: dict[str, Callable[[], Any]] = {
        "Homespun": partial(_ours, model, path),
        "whisper-cli": cli,
        "whisper-cli, greedy": partial(cli, "-bs", "1", "-bo", "1"),
    }
    for name, beams in (
        (("faster-whisper", 5), ("faster-whisper, greedy", 1)) if flags.peers else ()
    ):
        rivals[name] = partial(
            _peer, flags.peers, "faster-whisper", flags.model, folder / "ct2", beams, path
        )
    rounds = [{name: run() for name, run in rivals.items()} for _ in range(flags.rounds)]
    print(f"{seconds:.0f} s of speech")
    for name in rivals:
        took = statistics.median(each[name][1] for each in rounds)
        ratio = median_text([each[name][1] / each["Homespun"][1] for each in rounds], 2)
        errors = error_rate([said], [rounds[0][name][0]])
        print(f"{name}: {took:.1f} s, {ratio} times ours, {errors:.1%} of words wrong")


def length(model: Model, folder: Path, _: argparse.Namespace) -> None:
    for times in (1, 10):
        path, said, seconds = _recording(folder / "long.wav", times)
        text, took, megabytes = _ours(model, path)
        counts = f"{len(speech_clips.words(text))} words for {len(speech_clips.words(said))}"
        errors = error_rate([said], [text])
        print(f"{seconds:.0f} s: {took:.1f} s, {megabytes:.0f} MB, {counts}, {errors:.1%} wrong")


def main() -> None:
    parts = {part.__name__: part for part in (accuracy, speed, length)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--model", default=str(assets.WHISPER_BASE))
    parser.add_argument("--peers", metavar="PYTHON")
    parser.add_argument("--rounds", type=int, default=3)
    flags = parser.parse_args()
    model = prepared(flags.model)
    with empty_home() as folder:
        parts[flags.part](model, folder, flags)


if __name__ == "__main__":
    main()
