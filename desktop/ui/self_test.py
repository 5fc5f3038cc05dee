"""Tries each part of the app in a real window, so that a missing library or file is found.

A feature that brings a new library, helper or data file adds a check here.
"""

import contextlib
import http.client
import importlib
import json
import os
import pkgutil
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec
from PySide6.QtCore import QEventLoop, QTimer
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QApplication

import desktop
from backends.client import probe
from backends.common.addresses import LOOPBACK
from backends.protocol.cancel import CancelToken
from backends.protocol.failure import Failure, HomespunError, failure_from
from backends.protocol.messages import CallPart, Message, Tool
from backends.protocol.options import LoadOptions
from backends.protocol.requests import Probe
from backends.spawn import command_for, is_frozen, spawn
from desktop.api.access import Access
from desktop.chat.transfer.export import as_html
from desktop.cluster.peers import pair
from desktop.cluster.settings import Sharing
from desktop.common import edition, paths
from desktop.documents import samples
from desktop.documents.search import keywords
from desktop.markdown import manual
from desktop.models.model import Model, ModelChoice
from desktop.models.settings import SPECULATIVE_PREFILL
from desktop.store import cache_folders, encryption, keychain, layout, unlocking
from desktop.store.chats import Chats
from desktop.store.database import Database
from desktop.store.keys import Key, KeyFile
from desktop.store.records import ReplyDetails, ReplyOptions
from desktop.store.search import search
from desktop.tools.builtin import GROUP
from desktop.tools.mcp import config, servers
from desktop.tools.provider import Attached, ToolContext
from desktop.tools.registry import BoundTool
from desktop.ui.application import GiveUp, start_qt
from desktop.ui.history.pdf import as_pdf
from desktop.ui.speech import check as speech_check
from desktop.ui.text.formulas import typesetter
from desktop.ui.text.highlight import coloured_lines
from desktop.ui.text_view import TextView
from desktop.ui.theme.icons import app_icon
from desktop.ui.window import MainWindow
from desktop.ui.windows import make_window

T = TypeVar("T")
_PATIENCE_S = 600  # a large model on a slow disk
_MOST_TOKENS = 16
_CODE = "def square(x): return x * x"
_MARKDOWN = (
    f"A **bold** $\\frac{{a}}{{b}}$\n\n| x | y |\n|-|-|\n| 1 | 2 |\n\n```python\n{_CODE}\n```"
)
_IMAGE = "\ufffc"  # how a picture reads as text


class Check(msgspec.Struct):
    name: str
    passed: bool
    found: str


class _Wrong(Exception):
    pass


def run(
    model: ModelChoice, give_up: GiveUp, speech: tuple[Model, Path] | None = None
) -> list[Check]:
    application = QApplication.instance() or start_qt(give_up)
    with _scratch_home(), contextlib.closing(make_window()) as window:
        trial = _Trial(window, model)
        checks = [
            trial.check("Window", trial.window),
            trial.check("Markdown and maths", trial.markdown),
            trial.check("Reply", trial.reply),
            trial.check("Saved cache", trial.saved_cache),
            trial.check("Search and export", trial.history),
            trial.check("Locking", _locking),
            trial.check("Pages", trial.pages),
            trial.check("Local API", trial.api),
            trial.check("Tools", trial.tools),
            trial.check("Python and SQL", trial.builtin_tools),
            trial.check("Attachments", trial.attachments),
            trial.check("Speech", lambda: speech_check.run(window.app.pool, speech)),
            trial.check("Split", trial.split),
            trial.check("Back ends", _back_ends),
            trial.check("Downloads", _downloads),
            trial.check("Modules", _modules),
        ]
    application.processEvents()
    return checks


@contextlib.contextmanager
def _scratch_home() -> Iterator[None]:
    before, hook = dict(os.environ), sys.excepthook
    home = tempfile.mkdtemp(prefix="homespun-")
    os.environ |= {"HOMESPUN_HOME": home, "HF_HUB_OFFLINE": "1"}
    try:
        yield
    finally:
        sys.excepthook = hook
        os.environ.clear()
        os.environ |= before
        shutil.rmtree(home, ignore_errors=True)  # Windows may still hold a file


def _expect(condition: object, problem: str) -> None:
    if not condition:
        raise _Wrong(problem)


class _Trial:
    def __init__(self, window: MainWindow, model: ModelChoice) -> None:
        self._window, self._model = window, model
        self._failures: list[Failure] = []
        self._example = window.chats.create("Self-test")
        window.worker.failed.connect(self._failures.append)
        window.models.failed.connect(lambda failure, _: self._failures.append(failure))
        sys.excepthook = lambda _, error, __: self._failures.append(failure_from(error))

    def check(self, name: str, work: Callable[[], str]) -> Check:
        try:
            found = work()
            self._until(lambda: True)
            return Check(name, True, found)
        except _Wrong as wrong:
            return Check(name, False, str(wrong))
        except Exception as error:
            return Check(name, False, failure_from(error).message)

    def _until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + _PATIENCE_S
        while True:
            pause = QEventLoop()
            QTimer.singleShot(20, pause.quit)
            pause.exec()
            if self._failures:
                raise HomespunError.of(self._failures.pop())
            if condition():
                return
            _expect(time.monotonic() < deadline, f"Nothing happened for {_PATIENCE_S} s.")

    def window(self) -> str:
        turns = Message.of("user", "Show me."), Message.of("assistant", _MARKDOWN)
        self._window.chats.add(self._example.id, None, *turns)
        self._window.chat.enter(self._example.id)
        self._window.show()
        self._until(lambda: self._window.has_painted)
        icon = app_icon().pixmap(32).toImage()
        _expect(icon.pixelColor(16, 16).alpha(), "Icons are blank.")
        _expect(self._window.fontMetrics().inFontUcs4(ord("a")), "There is no font.")
        return f"painted on {QApplication.platformName()}"

    def markdown(self) -> str:
        self._window.chat.open(self._example.id)
        self._until(lambda: self._shown() and not typesetter().pending)
        self._until(lambda: True)
        _expect(f"A bold {_IMAGE}" in self._shown(), "A formula was not typeset.")
        _expect("|" not in self._shown(), "A table was not drawn.")
        _expect(coloured_lines("python", _CODE)[0][0], "Code was not coloured.")
        return "a formula, a table and coloured code"

    def _shown(self) -> str:
        views = self._window.chat.transcript.findChildren(TextView)
        return "\n".join(view.toPlainText() for view in views if view.isVisible())

    def reply(self) -> str:
        window = self._window
        window.manager.start(self._model)
        self._until(lambda: window.models.ready)
        window.new_chat()
        window.sampling.change(max_tokens=_MOST_TOKENS, sampling={"temperature": 0})
        window.chat.composer.set_text("say hello")
        window.chat.send()
        details = self._wait_for_reply()
        return f"{details.tokens} tokens from {details.engine} on {details.device}"

    def _wait_for_reply(self) -> ReplyDetails:
        window = self._window
        self._until(lambda: not window.replies.live)
        details = window.chats.messages(window.chat.transcript.branch[-1:])[0].details
        if details and details.failure:
            raise HomespunError.of(details.failure)
        if not (details and details.tokens):
            raise _Wrong("The model wrote nothing.")
        return details

    def saved_cache(self) -> str:
        _expect(self._window.models.ready, "There is no model.")
        self._until(lambda: self._window.worker.idle)
        self._window.settings.set(SPECULATIVE_PREFILL, False)
        self._window.models.reload()
        self._until(lambda: self._window.models.ready)
        _expect(cache_folders.size(), "None was written. That needs 2 GB free for temporary files.")
        self._window.chat.act_on_last("regenerate")
        details = self._wait_for_reply()
        _expect(details.cached_tokens, "The chat was read again after the model was reloaded.")
        return f"{details.cached_tokens} tokens came from the disk"

    def history(self) -> str:
        _expect(search(self._window.chats, "bold"), "A saved message was not found.")
        whole = self._window.chats.whole(self._window.chats.require(self._example.id))
        _expect("image/svg" in as_html(whole), "The HTML export has no formula.")
        _expect(as_pdf(whole).startswith(b"%PDF"), "The PDF export is not a PDF.")
        return "full-text search, HTML and PDF"

    def pages(self) -> str:
        window = self._window
        _expect(manual.contents(), "The manual is missing.")
        for show in (
            partial(window.show_project, window.chats.projects.create("Test").name),
            window.show_installed,
            window.show_tools,
            window.show_api,
            window.show_computers,
            window.show_settings,
        ):
            show()
            self._until(lambda: self._window.worker.idle)
        return "a project, Models, Tools, Local API, Computers, Settings and the manual"

    def _in_background(self, work: Callable[[CancelToken], T]) -> T:
        results: list[T] = []
        self._window.worker.start(lambda _, cancel: work(cancel), results.append)
        self._until(lambda: results)
        return results[0]

    def api(self) -> str:
        _expect(self._window.models.ready, "There is no model.")
        service = self._window.api
        service.set_access(Access(port=0))
        service.switch(True)
        self._until(lambda: self._window.worker.idle)
        if not (server := service.server):
            raise _Wrong(str(service.failure))
        said = self._in_background(lambda _: _forced_call(server.port))
        _expect(b'"tool_use"' in said, f"It answered {said[:300]!r}.")
        return "a tool call, held to its schema"

    def attachments(self) -> str:
        documents, runner = self._window.app.documents, self._window.models.runner

        def read(cancel: CancelToken) -> str:
            files = samples.documents() | samples.images()
            for name, data in files.items():
                part = documents.attach_bytes(name, data, cancel)
                if images := documents.blobs.contents(part).images:
                    image = QImage.fromData(documents.blobs.get(images[0].digest))
                    _expect(not image.isNull() and image.pixelColor(9, 9).red() > 200, name)
                else:
                    texts = documents.files([part], lambda _: None, cancel)
                    scope = documents.searcher.scope(texts, lambda _: None, cancel)
                    _expect(keywords.match(scope, "otters выдры").scores.any(), name)
            if not (runner and runner.info.supports_vision):
                return f"{len(files)} kinds of file"
            question = [Message.of("user", "colour?", after=(part,))]
            service, options = self._window.app.chat_service, ReplyOptions(max_tokens=1)
            request = service.build_request(runner, question, options, cancel)
            done = runner.generate(request, lambda _: None, cancel)
            cells = done.prompt_tokens.count(-1)
            return f"{len(files)} kinds of file, and a picture as {cells} tokens"

        return self._in_background(read)

    def split(self) -> str:
        """This computer lends to itself, over loopback."""
        window = self._window
        if not (window.models.ready and (runner := window.models.runner)):
            raise _Wrong("There is no model.")
        window.sharing.set_sharing(Sharing(LOOPBACK, port=0))
        window.sharing.switch(True)
        self._until(lambda: window.sharing.server or window.sharing.failure)
        if not (server := window.sharing.server):
            raise _Wrong(str(window.sharing.failure))
        peer = self._in_background(partial(pair, server.new_code().text, ""))
        window.models.reload(LoadOptions(context=512, peers=(peer.name,)))
        try:
            self._until(lambda: window.models.ready)
        except HomespunError as error:
            _expect(runner.info.engine == "mlx" and error.failure.kind == "unsupported", str(error))
            return "paired, but MLX cannot split this model"
        window.chat.act_on_last("regenerate")
        details = self._wait_for_reply()
        _expect(server.lease, "The model was not split.")
        return f"{details.tokens} tokens from two processes, through TLS"

    def tools(self) -> str:
        program, *arguments = command_for("desktop.tools.mcp.example_server")
        launch = config.from_json(f"{{a: {json.dumps({'command': program, 'args': arguments})}}}")
        servers.add(self._window.settings, "a", launch["a"])
        tool = BoundTool(self._window.app.mcp, "a", "add", Tool("add"))
        call = CallPart("1", "add", {"a": 17, "b": 25})
        context = ToolContext(self._window.app.documents)
        result = self._in_background(partial(tool.run, call, context))
        _expect(result.text == "42", result.text)
        return "an MCP server was started and called"

    def builtin_tools(self) -> str:
        app, documents = self._window.app, self._window.app.documents
        table = b"item;price\ntea;17,50\ncake;24,50\n"
        part = self._in_background(partial(documents.attach_bytes, "sales.csv", table))
        context = ToolContext(documents, [Attached(part, documents)])
        for name, arguments in (
            ("python", {"code": "import math\nmath.factorial(len([*open('sales.csv')])) * 7"}),
            ("sql", {"query": "SELECT sum(price) AS total FROM sales"}),
        ):
            tool = app.tools.bind([(GROUP, name)])[name]
            call = CallPart("1", name, arguments)
            result = self._in_background(partial(tool.run, call, context))
            _expect(result.outcome == "done" and "42" in result.text, f"{name}: {result.text}")
        return "each read an attached table"


def _forced_call(port: int) -> bytes:
    body = {
        "messages": [{"role": "user", "content": "Ring the bell."}],
        "tools": [{"name": "ring", "input_schema": {"additionalProperties": False}}],
        "tool_choice": {"type": "any"},
    }
    with contextlib.closing(http.client.HTTPConnection(LOOPBACK, port)) as link:
        link.request("POST", "/v1/messages", json.dumps(body))
        return link.getresponse().read()


def _locking() -> str:
    home, word = paths.home() / "locked", "zebrafinch"
    with contextlib.closing(Database(home / layout.DATABASE, print)) as database:
        Chats(database).create(word)
        digest = Chats(database).blobs.put(word.encode())
    encryption.encrypt(home, key := Key(), KeyFile.of(key, word), lambda _: None, CancelToken())
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    _expect(word.encode() not in stored, "A word was left in the clear.")
    key = unlocking.unlock(home, word)
    with contextlib.closing(Database(home / layout.DATABASE, print, key)) as database:
        chats = Chats(database)
        _expect(chats.find(word) and chats.blobs.is_whole(digest), "It did not open again.")
    keychain.system_backend()  # so that it is known to be in the app
    return f"encrypted and opened, with {'a' if keychain.is_available() else 'no'} keychain"


def _back_ends() -> str:
    report = probe(Probe("llama.cpp", "llama"), CancelToken())
    missing = set(edition.current().backends) - set(report.backends)
    _expect(not missing, f"llama.cpp lacks {', '.join(sorted(missing))}.")
    _expect(not (is_frozen() and report.lacks_kernels), "llama.cpp lacks our CPU kernels.")
    _expect(report.knows_architecture, "llama.cpp does not know Llama models.")
    with spawn("backends.hardware.gpus", "none") as helper:
        _expect(helper.communicate()[0].strip() == b"[]", "The search for GPUs does not start.")
    return f"{', '.join(report.backends)}; the CPU's is {report.cpu_variant}"


def _downloads() -> str:
    import huggingface_hub

    from desktop.inference.estimator import machine_name
    from desktop.models import catalogue
    from desktop.models.hub import api

    api.new_client().close()  # which loads TLS and the certificates
    huggingface_hub.get_token()
    machine_name()
    return f"the hub client, and {len(catalogue.entries())} starter models"


def _modules() -> str:
    names = [module.name for module in pkgutil.walk_packages(desktop.__path__, "desktop.")]
    for name in names:
        importlib.import_module(name)
    _expect(not is_frozen() or edition.LICENCES.exists(), "The licences are missing.")
    return f"{len(names)} imported"
