"""The tokenizer in a model folder, read from tokenizer.json alone so that no code of its runs."""

import re

from tokenizers import Tokenizer

from backends.engines.base import Vocabulary
from backends.formats.gguf_header import FETCH_AGAIN
from backends.formats.model_folder import ModelFolder
from backends.protocol.failure import HomespunError

# Tokens that end a turn in every family that has them, though configs often leave them out.
_END_OF_TURN = ("<|im_end|>", "<|eot_id|>", "<end_of_turn>", "<turn|>", "<|endoftext|>")


def _byte_alphabet() -> dict[str, int]:
    """Byte-level BPE writes printable bytes as themselves, and the rest from U+0100 up."""
    printable = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = [byte for byte in range(256) if byte not in printable]
    return {chr(byte): byte for byte in printable} | {
        chr(0x100 + index): byte for index, byte in enumerate(others)
    }


_BYTE_OF = _byte_alphabet()


class FolderVocabulary(Vocabulary):
    def __init__(self, folder: ModelFolder) -> None:
        file = folder.require("tokenizer.json")
        try:
            self._tokenizer = tokenizer = Tokenizer.from_str(file.read_text(encoding="utf-8-sig"))
        except Exception as error:  # tokenizers raises nothing narrower
            raise HomespunError("bad_model", f"{file} is damaged ({error}).", FETCH_AGAIN) from None
        tokenizer.no_truncation()
        tokenizer.no_padding()
        self._byte_level = "ByteLevel" in repr(tokenizer.decoder)
        self._added = tokenizer.get_added_tokens_decoder()
        self.size = max(tokenizer.get_vocab_size(), folder.text_config.get("vocab_size") or 0)
        self.added_tokens = frozenset(self._added)
        self.control_tokens = frozenset(
            token for token, added in self._added.items() if added.special
        )
        self.bos = self._special(folder, "bos_token")
        self.eos = self._special(folder, "eos_token")
        self.wants_bos = self.bos is not None and (
            tokenizer.encode("").ids[:1] == [self.bos]
            or folder.tokenizer_config.get("add_bos_token") is True
        )
        usual = [token for token, added in self._added.items() if added.content in _END_OF_TURN]
        named = [self.eos, *folder.token_ids("eos_token_id"), *usual]
        self.end_tokens = frozenset(token for token in named if token is not None)
        self.suppressed = [n for n in folder.token_ids("suppress_tokens") if 0 <= n < self.size]

    def _special(self, folder: ModelFolder, name: str) -> int | None:
        text = folder.special_token(name)
        token: int | None = self._tokenizer.token_to_id(text) if text else None
        return token if token is not None else next(iter(folder.token_ids(f"{name}_id")), None)

    def encode(self, text: str) -> list[int]:
        # Only a batch is encoded without the GIL.
        return list(self._tokenizer.encode_batch_fast([text], add_special_tokens=False)[0].ids)

    def token_bytes(self, token: int) -> bytes:
        # Models pad their output beyond the tokenizer's last token.
        piece: str = self._tokenizer.id_to_token(token) or ""
        if self._byte_level:
            plain = token in self._added or not set(piece) <= _BYTE_OF.keys()
            return piece.encode() if plain else bytes(_BYTE_OF[letter] for letter in piece)
        if token in self.control_tokens:
            return piece.encode()
        if byte := re.fullmatch(r"<0x([0-9A-F]{2})>", piece):
            return bytes.fromhex(byte[1])
        return piece.replace("▁", " ").encode()
