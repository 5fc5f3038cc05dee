"""Each dialect supplies its framing, keep-alive and error body, and the shared code none."""

import json

import pytest
from fastapi import Depends
from starlette.responses import StreamingResponse

from desktop.api import routes, server
from desktop.api.dialect import Dialect
from desktop.api.dialects import sse
from desktop.api.dialects.chat import ChatCompletionRequest
from desktop.api.encoder import ResponseEncoder
from desktop.api.files import Files
from tests.support.api import said, serving_here

NDJSON = Dialect(
    claims=lambda request: request.url.path.startswith("/lines/"),
    error_body=lambda error: {"failed": error.status},
    stream=lambda chunks: StreamingResponse(chunks, media_type="application/x-ndjson"),
)


class LineEncoder(ResponseEncoder):
    dialect, id_prefix = NDJSON, ""

    def start_events(self):
        return ()

    def delta_events(self, choice, delta):
        yield json.dumps({"text": delta.text}).encode() + b"\n"

    def end_events(self):
        yield b'{"done": true}\n'

    def error_events(self, error):
        yield json.dumps(NDJSON.error_body(error)).encode() + b"\n"

    def body(self):
        return {"text": self.choices[0].text}


def test_a_dialect_with_other_framing_needs_only_its_route(app, dummy, monkeypatch):
    def make_app(state, errors):
        app, opened = routes.make_app(state, errors), Depends(state.open_exchange)

        @app.post("/lines/chat")
        async def chat(body: ChatCompletionRequest, exchange=opened):
            return await exchange.generate(LineEncoder(body.to_request(Files(None))))

        return app

    monkeypatch.setattr(server, "make_app", make_app)
    monkeypatch.setattr(server, "DIALECTS", (NDJSON, *routes.DIALECTS))
    body = {"messages": said("say otter"), "temperature": 0, "stream": True}
    with serving_here(app, dummy()) as api:
        post = api.http.post
        response = post("/lines/chat", json=body)
        *deltas, last = map(json.loads, response.text.splitlines())
        assert response.headers["content-type"] == "application/x-ndjson"
        assert ("".join(delta["text"] for delta in deltas), last) == ("otter", {"done": True})
        assert post("/lines/chat", json=body | {"stream": False}).json() == {"text": "otter"}
        assert post("/lines/chat", json=body | {"model": "absent"}).json() == {"failed": 404}
        assert post("/lines/chat", json={}).json() == {"failed": 400}
        assert post("/lines/chat", headers={"Origin": "null"}).json() == {"failed": 403}
        assert post("/lines/absent", json=body).json() == {"failed": 404}


def test_an_error_before_routing_has_the_shape_of_the_clients_dialect(app, dummy):
    key, version = {"x-api-key": "sesame"}, {"anthropic-version": "2023-06-01"}
    with serving_here(app, dummy(), key="sesame") as api:
        for path, headers, status, error_type in (
            ("/v1/models", {}, 401, "authentication_error"),
            ("/v1/absent", key, 404, "not_found_error"),
            ("/v1/embeddings", key, 405, "invalid_request_error"),
        ):
            as_openai = api.http.get(path, headers=headers)
            as_anthropic = api.http.get(path, headers=headers | version)
            for response in (as_openai, as_anthropic):
                assert response.status_code == status
                assert response.json()["error"]["type"] == error_type
            assert (set(as_openai.json()), as_anthropic.json()["type"]) == ({"error"}, "error")
        assert api.http.get("/v1/models").headers["www-authenticate"] == "Bearer"
        assert api.http.get("/v1/embeddings", headers=key).headers["allow"] == "POST"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("/v1/chat/completions", ": still working"),
        ("/v1/messages", "event: ping"),
        ("/v1/responses", "event: response.in_progress"),
    ],
)
def test_a_stream_is_kept_alive_during_a_long_prefill(app, dummy, monkeypatch, path, line):
    monkeypatch.setattr(sse, "KEEP_ALIVE_S", 0.01)
    body = {"messages": said("otter " * 600), "input": "otter " * 600, "stream": True}
    with (
        serving_here(app, dummy(prefill_s=0.01)) as api,
        api.http.stream("POST", path, json=body) as stream,
    ):
        assert stream.headers["content-type"] == "text/event-stream; charset=utf-8"
        assert stream.headers["cache-control"] == "no-cache"
        lines = stream.iter_lines()
        assert all(line in lines for _ in range(3))
