"""What a speech model answers. Audio crosses the pipe as 16-bit mono samples."""

import msgspec

SAMPLE_RATE = 16_000
FRAME = 512  # samples, for each probability of a voice
WINDOW_S = 30  # the most that one request transcribes


class Segment(msgspec.Struct, frozen=True):
    """The names are those of OpenAI's API."""

    start: float  # seconds
    end: float
    text: str  # with the space before it, in a language that has spaces
    tokens: tuple[int, ...] = ()
    temperature: float = 0
    avg_logprob: float = 0
    compression_ratio: float = 0
    no_speech_prob: float = 0


class Recognised(msgspec.Struct, frozen=True, tag=True):
    language: str
    segments: list[Segment]
    has_more: bool = False  # the model left what follows them for another window
