"""Sharing this computer and using others, in the real window."""

import os

import pytest

from desktop.cluster.settings import SHARING, Sharing
from desktop.cluster.trust import PEERS, own_name
from tests.support.cli import homespun, start
from tests.support.computers import WorkerProcess
from tests.support.data import WINDOW_GGUF


@pytest.mark.slow
def test_a_computer_is_added_used_lost_and_done_without(person, tmp_path, smollm_gguf):
    window = person.launch(smollm_gguf("Q8_0"))
    person.wait(lambda: window.models.ready)
    person.click("Computers")
    person.fill("Code from another computer", "hello")
    person.wait(lambda: "not a pairing code" in " ".join(person.cards()))
    with WorkerProcess(tmp_path / "attic", "attic", "--memory", "2GB") as attic:
        person.fill("Code from another computer", attic.code)
        person.wait(
            lambda: person.sees("Ready") and person.sees("2.0 GB free") and person.sees(" ms")
        )
        window.show_installed(window.models.choice)
        person.settle()
        person.choose("Run on", "Split with attic")
        person.wait(lambda: person.sees("Fits across 2 computers"))
        window.show_chat()
        window.sampling.change(sampling={"temperature": 0}, max_tokens=400)
        person.send("Tell me a very long story about a cat.")
        person.wait(lambda: len(person.shown()[-1]) > 10 and person.sees("2 computers"))
        attic.process.kill()
        so_far = person.reply()
    assert "Lost attic" in person.cards()[0] and person.saved()[-1].message.text.strip() == so_far
    person.click("Run on this computer")
    person.wait(lambda: len(person.shown()[-1]) > len(so_far) + 10)
    window.chat.stop()
    assert person.reply().startswith(so_far) and not window.models.runner.info.shares

    person.click("Computers")
    person.wait(lambda: person.sees("Offline"))
    person.click("Remove attic")
    person.click("Undo")
    person.wait(lambda: person.all("Remove attic") and PEERS.all())


@pytest.mark.slow
def test_sharing_is_off_until_asked_and_shows_who_is_here(person, tmp_path):
    other = os.environ | {"HOMESPUN_HOME": str(tmp_path / "other")}
    window = person.launch()
    window.settings.set(SHARING, Sharing("127.0.0.1", 0, name="attic"))
    person.click("Computers")
    assert window.sharing.server is None and not person.all("Pairing code")
    person.fill("Memory limit", "lots")
    assert person.sees("“lots” will not do")
    person.fill("Memory limit", "1,5 gb")
    person.click("Share this computer")
    homespun("peers", "add", person.find("Pairing code").plain_source, env=other)
    person.wait(lambda: person.sees("Paired, and not connected") and not person.all("Pairing code"))
    assert window.sharing.server.sharing.limit == 1.5e9

    with start(
        "serve", "--port", 0, "--model", WINDOW_GGUF, "--peer", "attic", env=other
    ) as server:
        try:
            person.wait(lambda: person.sees("Running tiny-window") and person.sees("in use"))
            person.click(f"Revoke {own_name()}")
            person.wait(lambda: window.sharing.server.lease is None and person.sees("shared"))
        finally:
            server.kill()

    window = person.launch()
    person.wait(lambda: window.sharing.server)
    assert window.sharing.server.code is None
    person.click("Computers")
    person.click("Share this computer")
    person.wait(lambda: window.sharing.server is None and person.sees("Not shared"))
