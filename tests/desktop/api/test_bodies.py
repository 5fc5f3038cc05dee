"""Reading a body: lone surrogates, the limit on values, and staying off the event loop."""

import gc
import json
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from desktop.api import body, middleware
from desktop.api.history import HistoryBuilder
from tests.support.api import serving_here
from tests.support.cli import wait_until
from tests.support.dialects import PATHS, answer, post


@given(st.lists(st.sampled_from(["\\", "ud83d", "a", "🦦", "\ud83d", "\ude00"])).map("".join))
def test_only_lone_surrogates_are_replaced(text):
    wanted = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    document, mended = body.decode(json.dumps(text).encode())
    assert document == json.loads(mended) == wanted


@given(st.lists(st.text('"\\,[{a'), min_size=1), st.integers(1, 9))
def test_values_are_counted_outside_strings_wherever_a_slice_ends(texts, size):
    text = json.dumps(texts).encode()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(body, "_SLICE", size)
        for most in (len(texts), len(texts) - 1):
            patch.setattr(body, "MAX_VALUES", most)
            assert body._has_too_many_values(text) == (most < len(texts))


def test_a_body_of_too_many_values_is_refused(scripted):
    refusal = scripted.http.post("/v1/messages", content=b"[" + b"[]," * body.MAX_VALUES + b"0]")
    assert (refusal.status_code, "JSON values" in refusal.text) == (413, True)


def test_an_upload_of_a_model_is_refused_by_its_route(scripted):
    refusal = scripted.http.post("/api/blobs/sha256:0", content=b"GGUF")
    assert (refusal.status_code, "blobs" in refusal.text) == (400, True)


def test_full_collections_resume_when_the_last_large_request_ends():
    usual = gc.get_threshold()
    with body.rare_full_collections():
        with body.rare_full_collections():
            pass
        assert gc.get_threshold()[2] > usual[2]
    assert gc.get_threshold() == usual


@pytest.mark.slow
def test_another_client_is_answered_while_a_body_is_in_any_of_its_steps(app, dummy, monkeypatch):
    def pausing(work):
        def paused(*arguments, **options):
            if "dawdle" in repr(arguments):
                arrived.release()
                assert going_on.acquire(timeout=60)
            return work(*arguments, **options)

        return paused

    arrived, going_on = threading.Semaphore(0), threading.Semaphore(0)
    steps = ((middleware, "decode"), (body, "_validated"), (HistoryBuilder, "add"))
    for owner, name in steps:
        monkeypatch.setattr(owner, name, pausing(getattr(owner, name)))
    with serving_here(app, dummy()) as api, ThreadPoolExecutor(1) as pool:
        for dialect in PATHS:
            slow = pool.submit(post, api, dialect, "dawdle")
            for _ in steps:
                assert arrived.acquire(timeout=60)
                assert answer(api, dialect, "say otter") == "otter"
                going_on.release()
            assert slow.result().status_code == 200


@pytest.mark.slow
def test_a_body_is_freed_with_no_garbage_collection(app, dummy, monkeypatch, request):
    def watched(*arguments):
        bodies.append(weakref.ref(model := validated(*arguments)))
        return model

    bodies, validated = [], body._validated
    monkeypatch.setattr(body, "_validated", watched)
    request.addfinalizer(gc.enable)
    gc.disable()
    with serving_here(app, dummy()) as api:
        for dialect in PATHS:
            assert post(api, dialect, "x" * 9000).status_code == 400
            assert post(api, dialect, "Hi", stream=True).status_code == 200
        wait_until(lambda: [each() for each in bodies] == [None] * 6)
