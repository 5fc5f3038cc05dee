"""What a person has chosen for dictation and for reading aloud."""

import msgspec

from desktop.store.settings import Setting


class Voice(msgspec.Struct, frozen=True):
    name: str = ""  # the system's default
    locale: str = ""
    rate: float = 0  # from -1 to 1


SPEECH_MODEL = Setting("speech.model", str, "")  # or the best that is here
LANGUAGE = Setting("speech.language", str, "")  # or it is detected
MICROPHONE = Setting("speech.microphone", str, "")  # its name, or the system's default
VOICE = Setting("speech.voice", Voice, Voice())
READS_REPLIES = Setting("speech.read_replies", bool, False)
