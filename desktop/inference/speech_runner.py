"""A speech model in the pool."""

from backends.protocol.requests import LoadSpeech
from desktop.inference.auxiliary import AuxiliaryRunner


class SpeechRunner(AuxiliaryRunner):
    def _planned_bytes(self) -> int:
        """Its buffers grow with its width and depth, as its weights do."""
        return int(self.model.size * 1.3) + 250_000_000

    def _load_request(self, on_gpu: bool) -> LoadSpeech:
        return LoadSpeech(self.model.path, on_gpu)
