"""Two computers with a cable between them: network namespaces that the test makes."""

import contextlib
import json
import os
import subprocess
import sys

import pytest

from tests.support.cli import COMMAND, wait_until
from tests.support.computers import WorkerProcess, gone
from tests.support.data import WINDOW_GGUF
from tests.support.needs import program

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux has them"),
]


class Machine:
    """Its namespace lasts for as long as one idle process does."""

    def __init__(self, stack, unshare):
        hold = ["sh", "-c", "echo && exec cat"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = stack.enter_context(subprocess.Popen([*unshare, *hold], **pipes))
        if not holder.stdout.readline():
            pytest.skip("This system does not let us make a network namespace.")
        self.pid = holder.pid
        as_user = ["--user", "--preserve-credentials"] if os.geteuid() else []
        self.inside = [program("nsenter"), f"--target={self.pid}", "--net", *as_user]
        self.ip("link set lo up")

    def run(self, *command, **options):
        given = [*self.inside, *map(str, command)]
        return subprocess.run(given, input="", capture_output=True, text=True, **options)

    def ip(self, words):
        self.run(program("ip"), *words.split(), check=True)

    def listening(self):
        lines = self.run(program("ss"), "-Hltun", check=True).stdout.splitlines()
        return [line.split()[4] for line in lines]


@pytest.fixture
def machines():
    unshare = [program("unshare"), "--net"]
    with contextlib.ExitStack() as stack:
        here = Machine(stack, unshare + ["--map-root-user"] * bool(os.geteuid()))
        there = Machine(stack, [*here.inside, *unshare])
        here.ip(f"link add name cable0 type veth peer name cable1 netns {there.pid}")
        for number, machine in enumerate((here, there)):
            machine.ip(f"address add 10.77.0.{number + 1}/24 dev cable{number}")
            machine.ip(f"link set cable{number} up")
        yield here, there


@pytest.mark.slow
def test_pairing_a_reply_a_cut_cable_and_recovery(machines, tmp_path):
    here, there = machines
    split = [*COMMAND, "run", str(WINDOW_GGUF), "--peer", "attic", "--temp", "0"]
    with WorkerProcess(tmp_path / "attic", "attic", host="0.0.0.0", inside=there.inside) as attic:
        paired = here.run(*COMMAND, "peers", "add", attic.code)
        assert paired.stdout == "Paired with attic.\n", paired.stderr
        stranger = os.environ | {"HOMESPUN_HOME": str(tmp_path / "stranger")}
        assert (
            "used or too old" in here.run(*COMMAND, "peers", "add", attic.code, env=stranger).stderr
        )
        known = json.loads((tmp_path / "Prøve 試験/computers/peers.json").read_text())
        (tmp_path / "stranger/computers").mkdir(parents=True, exist_ok=True)
        (tmp_path / "stranger/computers/peers.json").write_text(json.dumps(known))
        assert "no longer paired" in here.run(*split, "say a", env=stranger).stderr

        terminal, keyboard = os.openpty()
        pipes = {"stdin": keyboard, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen([*here.inside, *split], **pipes, text=True) as chat:
            try:
                os.write(terminal, b"say otter\n")
                assert any("otter" in line for line in chat.stdout)
                beyond = [
                    at for at in there.listening() + here.listening() if "127.0.0.1" not in at
                ]
                assert beyond == [f"0.0.0.0:{attic.port}"] and len(there.listening()) > 1

                engines = attic.engines
                there.ip("link set cable1 down")
                os.write(terminal, b"say lamp\n")
                assert any("Lost attic" in line for line in chat.stderr)
                wait_until(lambda: gone(engines))

                there.ip("link set cable1 up")
                wait_until(
                    lambda: '"ready"' in here.run(*COMMAND, "peers", "list", "--json").stdout
                )
                os.write(terminal, b"say river\n")
                assert any("river" in line for line in chat.stdout)
            finally:
                chat.kill()
                os.close(terminal)
                os.close(keyboard)

        (coordinator,) = json.loads(attic.command("peers", "borrowers", "--json").stdout)
        attic.command("peers", "revoke", coordinator["name"])
        assert "no longer paired" in here.run(*split, "say a").stderr
