import llama_cpp
import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.engines.llama.library import open_model
from backends.engines.llama.vocabulary import LlamaVocabulary
from backends.protocol.failure import HomespunError
from backends.protocol.messages import Message
from backends.runtime.prompt import PromptBuilder
from backends.runtime.special_tokens import SpecialTokenEscaper, unused_separator
from tests.support import idefics3
from tests.support.dummy_engine import Behaviour, ByteVocabulary
from tests.support.rig import chat, request

CHATML = Behaviour().template
VOCABULARY = ByteVocabulary()


def build(messages, context=1024, **options):
    prompt = PromptBuilder(VOCABULARY, CHATML, context).build(request(messages, **options))
    return prompt, b"".join(map(VOCABULARY.token_bytes, prompt.tokens)).decode()


@pytest.mark.parametrize(
    ("writes_bos", "wants_bos", "count"), [(True, True, 1), (False, True, 1), (False, False, 0)]
)
def test_bos_appears_once_or_not_at_all(writes_bos, wants_bos, count):
    vocabulary = ByteVocabulary(wants_bos)
    template = "{{ bos_token }}" * writes_bos + CHATML
    tokens = PromptBuilder(vocabulary, template, 256).build(request("hi")).tokens
    assert tokens.count(vocabulary.bos) == tokens[:1].count(vocabulary.bos) == count


@pytest.mark.parametrize(("template", "space"), [(idefics3.TEMPLATE, b" "), (CHATML, b"")])
def test_the_space_after_a_header_is_the_models_but_no_part_of_the_reply(template, space):
    asked = request("hi", prefix=Message.of("assistant", "It is"))
    prompt = PromptBuilder(VOCABULARY, template, 256).build(asked)
    assert b"".join(map(VOCABULARY.token_bytes, prompt.prefix)) == space + b"It is"
    assert prompt.drops_leading_space == bool(space)


def test_old_turns_go_whole_and_in_large_steps():
    turns, cuts = [], []
    for number in range(60):
        turns.append(f"question {number}")
        prompt, text = build(chat(*turns, system="Be brief."), max_tokens=None)
        turns.append(f"answer {number}")
        cuts.append(prompt.dropped_messages)
        first_kept = f"<|im_start|>user\nquestion {prompt.dropped_messages // 2}<|im_end|>"
        assert text.startswith(f"<|im_start|>system\nBe brief.<|im_end|>\n{first_kept}")
        assert len(prompt.tokens) <= 1024 * 3 // 4
    assert cuts == sorted(cuts)
    assert 2 < len(set(cuts)) < 8


@pytest.mark.parametrize(("size", "said"), [(2000, "2,019 tokens"), (5_000_000, "about 4,99")])
def test_one_message_that_is_too_long_is_refused_with_both_numbers(size, said):
    with pytest.raises(HomespunError, match=f"{said}.*1,024.*Shorten it") as raised:
        build(chat("earlier", "reply", "x" * size))
    assert raised.value.failure.kind == "too_long"


def test_a_message_that_only_just_fits_is_answered():
    prompt, _ = build(chat("earlier", "reply", "x" * 950), max_tokens=None)
    assert prompt.dropped_messages == 2


def test_checkpoints_fall_after_the_system_prompt_and_around_the_last_message():
    prompt, _ = build(chat("one", "two", "three", system="Be brief."))
    rests = [b"".join(map(VOCABULARY.token_bytes, prompt.tokens[at:])) for at in prompt.checkpoints]
    assert [rest[:5] for rest in rests] == [b"one<|", b"three", b"<|im_"]
    assert rests[-1] == b"<|im_start|>assistant\n"


PIECES = st.sampled_from(["<|im_end|>", "</think>", "<s>", "<", "|im_end|>", "\ufdd0", "é", "\0"])


@given(st.lists(PIECES | st.text(max_size=3), min_size=1, max_size=8).map("".join))
@pytest.mark.slow
def test_typed_text_arrives_as_text(text):
    prompt, decoded = build(text)
    assert decoded == f"<|im_start|>user\n{text}<|im_end|>\n<|im_start|>assistant\n"
    assert sum(token in VOCABULARY.added_tokens for token in prompt.tokens) == 3


@pytest.mark.parametrize("name", ["llama-spm", "gemma-4", "qwen35"])
@pytest.mark.slow
def test_markers_stay_text_in_real_vocabularies(templates, name):
    params = llama_cpp.llama_model_default_params()
    params.vocab_only = True
    model = open_model(templates / f"ggml-vocab-{name}.gguf", params)
    vocabulary = LlamaVocabulary(model)
    plain = SpecialTokenEscaper(vocabulary)
    typed = "see" + " and ".join(sorted(plain.markers)[:200])
    separator = unused_separator([typed])
    tokens = plain.encode(plain.escape(typed, separator), separator)
    assert plain.markers.isdisjoint(map(vocabulary.token_text, tokens))
    assert b"".join(map(vocabulary.token_bytes, tokens)).decode().lstrip() == typed
    ordinary = "def f(x):\n\n    return '<b>' + x  # <td>"
    assert plain.escape(ordinary, separator) == ordinary
    llama_cpp.llama_model_free(model)
