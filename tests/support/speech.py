"""People's speech, a speech model, and a virtual microphone in a PulseAudio of the tests' own."""

import os
import shutil
import subprocess
import threading
import time
from pathlib import Path

from benchmarks import speech_clips
from desktop.models.model import Model
from tests.support import needs
from tests.support.cli import wait_until

YOUNG_MAN, HIMSELF = 1, 4  # the two shortest clips


def clip(number):
    return clips()[number]


def clips():
    needs.present(speech_clips.LIBRIVOX)
    return speech_clips.librivox()


def install(registry, gguf):
    folder = registry.library.folder("openai/whisper-tiny", "Q8_0")
    folder.mkdir(parents=True, exist_ok=True)
    path = shutil.copy(gguf, folder)
    size, name = Path(path).stat().st_size, "openai/whisper-tiny:Q8_0"
    model = Model(name, str(path), "llama.cpp", size, repository=name[:-5], kind="speech")
    return registry.library.add(folder, model)


class SoundServer:
    """Qt connects once, so there is one for each process."""

    def __init__(self, folder):
        self._folder, self._count = folder, 0
        address = folder / "socket"
        protocol = f"module-native-protocol-unix socket={address} auth-anonymous=1"
        options = "-n", "--exit-idle-time=-1", "--use-pid-file=no", "--disable-shm"
        self._process = subprocess.Popen(
            [needs.program("pulseaudio"), *options, "-L", protocol, "-L", "module-null-sink"],
            env={"HOME": str(folder), "XDG_RUNTIME_DIR": str(folder)},
            stderr=subprocess.DEVNULL,
        )
        wait_until(address.exists)
        os.environ["PULSE_SERVER"] = f"unix:{address}"

    def ask(self, *arguments):
        return subprocess.check_output([needs.program("pactl"), *arguments], text=True).strip()

    def plug_in(self, name):
        self._count += 1
        return VirtualMicrophone(self, name, self._folder / f"microphone{self._count}")

    def close(self):
        self._process.terminate()
        self._process.wait()


class VirtualMicrophone:
    def __init__(self, server, name, pipe):
        self._server, self._pipe = server, pipe
        self._module = server.ask(
            *("load-module", "module-pipe-source", f"source_name={pipe.name}", f"file={pipe}"),
            *("rate=16000", "channels=1", f"source_properties=device.description={name}"),
        )
        self._speaking = None

    @property
    def is_open(self):
        return bool(self._server.ask("list", "short", "source-outputs"))

    @property
    def is_quiet(self):
        return not (self._speaking and self._speaking.is_alive())

    def say(self, samples, speed=4):
        """In the background, and faster than a person."""

        def write():
            began, step = time.monotonic(), 640
            with self._pipe.open("wb", 0) as pipe:
                os.set_blocking(pipe.fileno(), False)  # what nobody listens to is lost
                for at in range(0, len(samples), step):
                    time.sleep(max(0, began + at / 32_000 / speed - time.monotonic()))
                    pipe.write(samples[at : at + step])

        self._speaking = threading.Thread(target=write, daemon=True)
        self._speaking.start()

    def unplug(self):
        if self._module:
            self._server.ask("unload-module", self._module)
            self._module = None
