"""Run by a Python that has torch, transformers and faster-whisper. It prints JSON.

speech_peers.py transformers MODEL WAV...
speech_peers.py faster-whisper MODEL CONVERTED BEAMS WAV
"""

import json
import os
import sys
import time
import wave
from pathlib import Path

import numpy as np


def _samples(path: str) -> "np.ndarray":
    with wave.open(path) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2").astype(np.float32) / 32768


def _transformers(folder: str, *paths: str) -> list[str]:
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    processor = WhisperProcessor.from_pretrained(folder)
    model, texts = WhisperForConditionalGeneration.from_pretrained(folder), []
    for path in paths:
        features = processor(_samples(path), sampling_rate=16_000, return_tensors="pt")
        tokens = model.generate(features.input_features)
        texts += processor.batch_decode(tokens, skip_special_tokens=True)
    return texts


def _faster_whisper(folder: str, converted: str, beams: str, path: str) -> tuple[str, float]:
    """Its imports are not timed."""
    from ctranslate2.converters import TransformersConverter
    from faster_whisper import WhisperModel

    if not Path(converted).exists():
        TransformersConverter(folder, copy_files=["tokenizer.json"]).convert(converted)
    began = time.perf_counter()
    model = WhisperModel(converted, "cpu", compute_type="int8", cpu_threads=os.cpu_count())
    segments, _ = model.transcribe(_samples(path), beam_size=int(beams))
    return "".join(each.text for each in segments), time.perf_counter() - began


if __name__ == "__main__":
    name, *arguments = sys.argv[1:]
    print(json.dumps((_transformers if name == "transformers" else _faster_whisper)(*arguments)))
