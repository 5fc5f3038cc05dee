"""The API, served by `homespun serve` or in the test's own process, and the official clients."""

import contextlib
import json

import anthropic
import httpx2
import openai

from backends.protocol.options import LoadOptions
from desktop.api.access import Access
from desktop.api.server import ApiServer
from desktop.models.model import Model
from tests.support import cli
from tests.support.pool import load


def said(text):
    return [{"role": "user", "content": text}]


class Clients(contextlib.ExitStack):
    """The clients check each answer against their own types."""

    def __init__(self, address, key="unused"):
        super().__init__()
        self.address = address
        options = {"api_key": key, "max_retries": 0, "_strict_response_validation": True}

        def direct(**more):
            return self.enter_context(httpx2.Client(trust_env=False, timeout=60, **more))

        self.openai = openai.OpenAI(base_url=f"{address}/v1", http_client=direct(), **options)
        self.anthropic = anthropic.Anthropic(base_url=address, http_client=direct(), **options)
        self.http = direct(base_url=address)

    def chat(self, text, headers=None, **fields):
        body = {"messages": said(text), "temperature": 0} | fields
        return self.http.post("/v1/chat/completions", json=body, headers=headers)

    def ask(self, text, **fields):
        return (
            self.chat(text, **fields).raise_for_status().json()["choices"][0]["message"]["content"]
        )

    def stream(self, text, **fields):
        body = {"messages": said(text), "stream": True, "temperature": 0} | fields
        return self.http.stream("POST", "/v1/chat/completions", json=body)


@contextlib.contextmanager
def serving(*arguments, **options):
    with cli.start("serve", "--port", 0, "--json", *arguments, **options) as process:
        try:
            line = process.stdout.readline()
            assert line, process.stderr.read()
            with Clients(json.loads(line)["address"]) as clients:
                clients.process = process
                yield clients
        finally:
            process.terminate()


@contextlib.contextmanager
def serving_here(app, dummy_model, **access):
    access_log, model = [], Model("dummy", str(dummy_model), "dummy")
    served = app.served_models(lambda: {"dummy": model}, lambda _: LoadOptions())
    runner = load(app.pool, model)
    server = ApiServer(Access(port=0, **access), served, access_log.append)
    server.start()
    with contextlib.closing(server), Clients(server.address) as clients:
        clients.access_log, clients.runner, clients.server = access_log, runner, server
        yield clients
