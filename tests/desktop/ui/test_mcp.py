"""Signing in, resources, prompts and progress, in the window."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QApplication, QDialog

from backends.protocol.cancel import CancelToken
from backends.protocol.messages import Tool
from desktop.documents import wording
from desktop.tools.mcp import servers
from desktop.tools.mcp.servers import SERVERS, McpServerConfig, OAuthClient
from tests.support.mcp_site import Site, browse, plain_server


@pytest.fixture(scope="module")
def library():
    with Site() as site:
        yield site


@pytest.fixture
def window(person, library):
    window = person.launch()
    servers.add(window.settings, "library", McpServerConfig(url=library.url))
    window.app.mcp.refresh("library", CancelToken())
    return window


def listed(person, name):
    person.wait((view := person.find(name)).count)
    return [view.item(at).text() for at in range(view.count())]


def attached(person):
    tray = person.window.chat.tray
    person.wait(lambda: not person.window.findChildren(QDialog) and not tray.is_reading)
    blobs = person.window.app.documents.blobs
    return {part.name: "".join(wording.whole(part, blobs)) for part in tray.parts}


@pytest.mark.slow
def test_a_browser_opens_only_for_sign_in_which_can_be_cancelled(person, keychain, monkeypatch):
    opened = []
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: opened.append(url.toString()))
    with Site(signs_in=True) as site:
        person.launch()
        person.click("Tools")
        person.find("Server name").setText("far")
        person.fill("Command or address", site.url)
        person.find("Sign in to far")
        assert opened == []
        person.click("Sign in to far")
        person.click("Copy the link")
        assert opened == [QApplication.clipboard().text()]
        person.click("Stop waiting for far")
        person.click("Sign in to far")
        person.wait(lambda: len(opened) == 2)
        assert browse(opened[1]).is_success
        person.find("2 tools")
        person.click("Sign out of far")
        person.find("Sign in to far")
        assert keychain.text == ""
        person.click("Back to the chat")
        person.choose("Attach", "far…")
        person.click("Open Tools")
        person.find("Sign in to far")
        person.quit()


def test_the_form_keeps_an_oauth_client_and_the_transport(person, closed_address):
    window = person.launch()
    launch = McpServerConfig(url=closed_address, sse=True, oauth=OAuthClient("mine", "otter"))
    servers.add(window.settings, "far", launch)
    person.click("Tools")
    person.click("Edit far")
    assert person.find("Client secret").text() == "otter"
    person.fill("Redirect address", "https://x.example")
    assert person.sees("not a port on this computer")
    person.fill("Redirect address", back := "http://localhost:8080/back")
    person.settle()
    saved = servers.with_keys("far", window.settings.get(SERVERS)["far"].launch)
    assert (saved.sse, saved.oauth) == (True, OAuthClient("mine", "otter", back))


@pytest.mark.slow
def test_resources_and_a_prompt_join_the_draft(person, window):
    person.find("Message").insertPlainText("My words")
    person.choose("Attach", "library…")
    assert listed(person, "Resources and prompts") == [
        *("Prompts", "review…", "sum_up"),
        *("Resources", "animal…", "<b>Otters", "page"),
    ]
    person.fill("Filter", "PAGE")
    assert "Café" in (page := attached(person)["page.html"]) and "hidden" not in page
    person.choose("Attach", "library…")
    listed(person, "Resources and prompts")
    person.fill("Filter", "animal")
    assert person.sees("Fill in kind.")
    person.fill("kind", "otter")
    assert "The otter is calm." in attached(person)["animal otter"]
    person.choose("Attach", "library…")
    listed(person, "Resources and prompts")
    for key in (Qt.Key.Key_Down, Qt.Key.Key_Return):
        person.qtbot.keyClick(person.find("Filter"), key)
    assert "We met." in attached(person)["minutes.txt"]
    assert window.chat.composer.text == "My words\n\nSum this up."


def test_a_slash_lists_prompts_and_leaves_a_path_alone(person, window):
    edit, keys = person.find("Message"), person.qtbot
    keys.keyClicks(edit, "/")
    assert listed(person, "Matching prompts") == [
        "review · library · Looks over <b>code",
        "sum_up · library",
    ]
    keys.keyClicks(edit, "usr/bin")
    assert not person.all("Matching prompts")
    edit.insertPlainText("\n")
    keys.keyClicks(edit, "/rev")
    keys.keyClick(edit, Qt.Key.Key_Return)
    person.click("Cancel")
    assert (attached(person), edit.source) == ({}, "/usr/bin\n/rev")
    keys.keyClicks(edit, "i")
    keys.keyClick(edit, Qt.Key.Key_Tab)
    QApplication.clipboard().setText("x &\n\ty")
    person.find("code").paste()
    person.click("Add to the message")
    assert (attached(person), edit.source) == ({}, "/usr/bin\nReview <b>x &\n\ty</b> kindly.")
    edit.undo()
    assert edit.source == "/usr/bin\n/revi"


@pytest.mark.slow
def test_a_calls_card_shows_its_progress(person, dummy, tmp_path):
    window = person.launch(dummy(reply='<tool_call>{"name": "add", "arguments": {}}</tool_call>'))
    servers.add(window.settings, "slow", plain_server(calls=str(gate := tmp_path / "gate")))
    servers.change(window.settings, "slow", tools=(Tool("add"),))
    window.sampling.change(tools=(("slow", "add"),))
    person.send("go")
    person.click("Allow once")
    person.wait(lambda: person.sees("40% · <b>Carrying"))
    assert person.find("Progress of the call").value() == 400
    gate.touch()
    person.find("Result")
    person.find("Allow once")
    assert not person.all("Progress of the call")
