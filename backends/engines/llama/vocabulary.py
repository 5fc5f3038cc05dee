"""The tokenizer inside a GGUF file."""

import ctypes
from collections.abc import Iterable
from typing import Any

import llama_cpp

from backends.engines.base import Vocabulary

_CONTROL = llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN
_ADDED = _CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED


class LlamaVocabulary(Vocabulary):
    def __init__(self, model: Any, more_end_tokens: Iterable[int] = ()) -> None:
        self._vocab = vocab = llama_cpp.llama_model_get_vocab(model)
        self._pieces: dict[int, bytes] = {}
        self.size = llama_cpp.llama_vocab_n_tokens(vocab)
        bos, eos = llama_cpp.llama_vocab_bos(vocab), llama_cpp.llama_vocab_eos(vocab)
        self.bos = bos if bos >= 0 else None
        self.eos = eos if eos >= 0 else None
        self.wants_bos = llama_cpp.llama_vocab_get_add_bos(vocab)

        attributes_of = llama_cpp.llama_vocab_get_attr
        added = {
            token: attributes
            for token in range(self.size)
            if (attributes := attributes_of(vocab, token)) & _ADDED
        }
        self.added_tokens = frozenset(added)
        self.control_tokens = frozenset(token for token in added if added[token] & _CONTROL)
        ends = [token for token in added if llama_cpp.llama_vocab_is_eog(vocab, token)]
        self.end_tokens = frozenset([*ends, eos, *more_end_tokens]) - {-1}

        count = ctypes.c_int32()
        suppressed = llama_cpp.llama_vocab_get_suppress_tokens(vocab, ctypes.byref(count))
        self.suppressed: list[int] = suppressed[: count.value] if count.value else []

    def encode(self, text: str) -> list[int]:
        return self.tokenize(text, add_special=False, parse_special=True)

    def tokenize(self, text: str, add_special: bool, parse_special: bool) -> list[int]:
        data = text.encode()
        room = len(data) + 8
        while True:
            tokens = (llama_cpp.llama_token * room)()
            count = llama_cpp.llama_tokenize(
                self._vocab, data, len(data), tokens, room, add_special, parse_special
            )
            if count >= 0:
                return list(tokens[:count])
            room = -count

    def token_bytes(self, token: int) -> bytes:
        if token not in self._pieces:
            if not 0 <= token < self.size:  # llama.cpp would abort
                raise IndexError(f"token {token} is not in the vocabulary")
            room = 64
            while True:
                piece = ctypes.create_string_buffer(room)
                length = llama_cpp.llama_token_to_piece(self._vocab, token, piece, room, 0, True)
                if length >= 0:
                    break
                room = -length
            self._pieces[token] = piece.raw[:length]
        return self._pieces[token]
