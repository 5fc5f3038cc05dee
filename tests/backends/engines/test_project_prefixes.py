"""A prefix that a request declares is saved at once, and by itself, with every kind of cache."""

from pathlib import Path

import pytest

from backends.protocol.messages import ImagePart, Message, TextPart
from backends.runtime import prefix_cache
from backends.runtime.kv_cache_files import KvCacheFiles
from tests.support.data import HYBRID_GGUF
from tests.support.files import picture
from tests.support.rig import ADD, FILLER, Rig, cache_in, chat

OPTIONS = {"context": 1024, "threads": 1}
TOOLS_LAST = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{% if loop.first and tools %}\n{{ tools | tojson }} Call one as <tool_call>"
    '{"name": "f", "arguments": {}}</tool_call>{% endif %}<|im_end|>\n{% endfor %}'
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@pytest.fixture(autouse=True)
def short_prefixes(monkeypatch):
    monkeypatch.setattr(prefix_cache, "_SHORTEST_DECLARED", 16)


def in_project(question, own=""):
    parts = [TextPart((FILLER * 2).strip()), *[TextPart(f"\n\n{own}")] * bool(own)]
    return (Message("system", tuple(parts)), *chat(question))


def saved_texts(rig, cache):
    files = KvCacheFiles(rig.load, rig.engine.state_format).of_prefixes(cache)
    spelt = rig.engine.vocabulary.token_bytes
    return [b"".join(map(spelt, file.header().tokens)).decode() for file in files]


def test_it_outlives_the_engine_and_holds_nothing_of_a_chat(load, tmp_path):
    cache = cache_in(tmp_path / "caches/project")
    plain = {"think": False, "max_tokens": 2}
    options = {"prefix_cache": cache, "shared_parts": 1, **plain}
    with load(**OPTIONS) as rig:
        rig.speculative_prefill(in_project("say zebra", "zebra"), **options)
        rig.drain()
        rig.scheduler.save_caches()
        (text,) = saved_texts(rig, cache)
        assert text.count("otter") == 2 and "zebra" not in text
    with load(**OPTIONS) as rig:
        warm = [rig.ask(in_project("say stone", own), **options).done for own in ("", "lamp")]
        cold = rig.cold(in_project("say stone"), **plain).done
        rig.scheduler.save_caches()
    assert warm[0].tokens == cold.tokens
    assert all(len(done.prompt_tokens) - done.cached_tokens < 64 for done in warm)
    assert min(done.cached_tokens for done in warm) >= 20
    assert len(list(Path(cache.folder).iterdir())) == 1


def test_tools_that_follow_it_are_saved_with_it(dummy, tmp_path):
    model, cache = dummy(template=TOOLS_LAST), cache_in(tmp_path / "caches/project")
    for own in ("", "zebra", ""):
        rig = Rig(model, "dummy")
        answer = rig.ask(
            in_project("say hi", own), prefix_cache=cache, shared_parts=1, tools=(ADD,)
        )
        rig.scheduler.save_caches()
        assert not own or answer.done.cached_tokens > 110
    (text,) = saved_texts(rig, cache)
    assert "Adds two numbers" in text and "zebra" not in text
    assert len(answer.done.prompt_tokens) - answer.done.cached_tokens < 32


def test_a_picture_is_saved_with_it(tmp_path):
    system = Message("system", (ImagePart(picture("red")), TextPart(FILLER * 2)))
    options = {"prefix_cache": cache_in(tmp_path / "caches/project"), "shared_parts": 2}
    answers = []
    for _ in range(2):
        with Rig(HYBRID_GGUF, "llama.cpp", **OPTIONS) as rig:
            answers.append(rig.ask((system, *chat("colour?")), max_tokens=6, **options).done)
            rig.scheduler.save_caches()
    cold, warm = answers
    assert min(warm.prompt_tokens[: warm.cached_tokens]) < 0 and warm.tokens == cold.tokens
