"""The helper process that decodes and resamples."""

import ctypes
import io
import os
from collections.abc import Iterator
from ctypes import POINTER, byref, c_int64, c_void_p
from typing import BinaryIO

from backends import helper
from backends.protocol.failure import HomespunError
from backends.protocol.speech import SAMPLE_RATE
from desktop.speech.ffmpeg import FormatContext, Frame, Packet, Read, Seek, call, make

_PIECE = 10 * 2 * SAMPLE_RATE  # bytes
# Not playlists, which name other files and addresses.
_FORMATS = b"aac,aiff,amr,asf,avi,caf,flac,matroska,mov,mp3,ogg,w64,wav"
_GUESSED_LENGTH = (b"aac", b"amr", b"mp3")  # from the bit rate, if there is no index
_AUDIO, _S16, _ASKS_SIZE, _END_OF_FILE = 1, 1, 0x10000, -0x20464F45
_BUFFER = 1 << 16


def _check(status: int, problem: str) -> int:
    if status < 0:
        raise HomespunError("input", problem, "")
    return status


class _Decoder:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._callbacks = file, (Read(self._read), Seek(self._seek))
        self._input = opened = make("avformat_alloc_context", kind=POINTER(FormatContext))
        buffer = make("av_malloc", ctypes.c_size_t(_BUFFER))
        read, seek = self._callbacks
        opened.contents.pb = make("avio_alloc_context", buffer, _BUFFER, 0, None, read, None, seek)
        call("av_opt_set", opened, b"format_whitelist", _FORMATS, 0)
        call("av_opt_set", opened, b"protocol_whitelist", b"none", 0)
        unreadable = "is damaged, or is not a sound or video file"
        _check(call("avformat_open_input", byref(opened), b"", None, None), unreadable)
        _check(call("avformat_find_stream_info", opened, None), unreadable)
        codec = c_void_p()
        best = call("av_find_best_stream", opened, _AUDIO, -1, -1, byref(codec), 0)
        self._index = _check(best, "has no sound that can be read")
        stream = opened.contents.streams[best].contents
        self._codec = make("avcodec_alloc_context3", codec)
        call("avcodec_parameters_to_context", self._codec, c_void_p(stream.codecpar))
        _check(call("avcodec_open2", self._codec, codec, None), unreadable)
        own = stream.duration * stream.time_base[0] / stream.time_base[1]
        self.seconds = max(0, own if own > 0 else opened.contents.duration / 1e6)
        self._resampler, self._shape = make("swr_alloc"), (0, b"", -1)
        self._packets = self._bad_packets = self._bytes = 0
        self._samples = self._decoded()

    def read(self) -> bytes:
        piece = bytearray()
        while len(piece) < _PIECE and (more := next(self._samples, None)) is not None:
            piece += more
        self._bytes += len(piece)
        if not self._bytes:
            raise HomespunError("input", "has no sound that can be read", "")
        return bytes(piece)

    def is_whole(self) -> bool:
        """After the last `read`. A bad packet or two, as at a tag or a join, is usual."""
        is_short = self._bytes / (2 * SAMPLE_RATE) < 0.95 * self.seconds - 1
        is_stated = self._input.contents.iformat[0] not in _GUESSED_LENGTH
        return not (is_short and is_stated) and self._bad_packets <= 2 + self._packets / 50

    def _decoded(self) -> Iterator[bytes]:
        packet = make("av_packet_alloc", kind=POINTER(Packet))
        frame, has_ended = make("av_frame_alloc", kind=POINTER(Frame)), False
        while not has_ended:
            has_ended = call("av_read_frame", self._input, packet) < 0
            if has_ended or packet.contents.stream_index == self._index:
                status = call("avcodec_send_packet", self._codec, None if has_ended else packet)
                self._packets, self._bad_packets = (
                    self._packets + 1,
                    self._bad_packets + (status < 0),
                )
                while call("avcodec_receive_frame", self._codec, frame) >= 0:
                    yield self._follow(frame.contents.format)
                    data, count = frame.contents.extended_data, frame.contents.nb_samples
                    yield self._resampled(c_void_p(data), count)
            call("av_packet_unref", packet)
        yield self._resampled(None, 0)

    def _follow(self, sample_format: int) -> bytes:
        """Joined recordings may change their rate or channels. Gives the end of the last."""
        rate, text = c_int64(), ctypes.c_char_p()
        call("av_opt_get_int", self._codec, b"ar", 0, byref(rate))
        call("av_opt_get", self._codec, b"ch_layout", 0, byref(text))
        shape = rate.value, text.value or b"", sample_format
        call("av_free", text)
        if shape == self._shape:
            return b""
        rest, self._shape = self._resampled(None, 0), shape
        for side, (hertz, channels, number) in (
            ("in", shape),
            ("out", (SAMPLE_RATE, b"mono", _S16)),
        ):
            call("av_opt_set", self._resampler, f"{side}_sample_rate".encode(), b"%d" % hertz, 0)
            call("av_opt_set", self._resampler, f"{side}_chlayout".encode(), channels, 0)
            call("av_opt_set_sample_fmt", self._resampler, f"{side}_sample_fmt".encode(), number, 0)
        _check(call("swr_init", self._resampler), "has channels that cannot be mixed")
        return rest

    def _resampled(self, planes: c_void_p | None, count: int) -> bytes:
        if not call("swr_is_initialized", self._resampler):
            return b""
        room = _check(call("swr_get_out_samples", self._resampler, count), "is damaged")
        output = ctypes.create_string_buffer(2 * room + 2)
        target = byref(c_void_p(ctypes.addressof(output)))
        made = call("swr_convert", self._resampler, target, room, planes, count)
        return output.raw[: 2 * _check(made, "is damaged")]

    def _read(self, _: int, target: int, size: int) -> int:
        try:
            data = self._file.read(size)
        except OSError:  # an exception cannot cross C, and this would pass for the end
            os._exit(1)
        ctypes.memmove(target, data, len(data))
        return len(data) or _END_OF_FILE

    def _seek(self, _: int, offset: int, whence: int) -> int:
        try:
            return -1 if whence & _ASKS_SIZE else self._file.seek(offset, whence & 3)
        except (OSError, ValueError):
            return -1


def _serve() -> None:
    opened: list[_Decoder] = []

    def answer(question: str, source: bytes) -> float | bytes | bool:
        if opened:
            return opened[0].read() if question == "read" else opened[0].is_whole()
        # It stays open until the process ends.
        file = open(source, "rb") if question == "path" else io.BytesIO(source)  # noqa: PTH123, SIM115
        opened.append(_Decoder(file))
        return float(opened[0].seconds)

    helper.serve(answer, tuple[str, bytes])


if __name__ == "__main__":
    _serve()
