import contextlib
from typing import get_args

import pytest

from backends.protocol.failure import HomespunError
from backends.protocol.messages import Message
from backends.protocol.options import TemplateName
from backends.runtime.fallback_templates import fallback_template
from backends.runtime.reply_text import ReplyText
from backends.runtime.template import ChatTemplate
from backends.runtime.template_sandbox import compiled, environment
from tests.support import idefics3
from tests.support.rig import chat

AWKWARD = [
    Message.of("system", "text-0"),
    Message.of("assistant", "text-1"),
    Message.of("user", "text-2"),
    Message.of("assistant", ""),
    Message.of("user", "text-3"),
    Message.of("assistant", "text-4", "a thought"),
    Message.of("system", "text-5"),
    Message.of("user", "text-6"),
]


@pytest.fixture(scope="module")
def real(templates):
    files, usable = sorted(templates.glob("*.jinja")), {}
    assert len(files) == 82
    for file in files:
        with contextlib.suppress(HomespunError):
            usable[file.stem] = ChatTemplate(file.read_text(encoding="utf-8"), "<s>", "</s>")
    return usable


@pytest.mark.slow
def test_all_real_chat_templates_render(real, templates):
    failed = {file.stem for file in templates.glob("*.jinja")} - real.keys()
    assert len(real) >= 77
    assert all("tts" in name or "translate" in name for name in failed)


@pytest.mark.parametrize("think", [None, True, False])
def test_no_real_template_loses_a_message_of_an_awkward_chat(real, think):
    for name, template in real.items():
        prompt = template.render(template.adapt(AWKWARD), think)
        assert [n for n in range(7) if f"text-{n}" not in prompt] == [], name


def test_thinking_off_never_leaves_reasoning_open(real):
    for name, template in real.items():
        assert not template.reasoning_format.is_open(template.render(chat("hi"), think=False)), name


@pytest.mark.parametrize(
    ("name", "can_think", "by_default"),
    [
        ("Qwen3.5-4B", True, True),
        ("google-gemma-4-31B-it", True, False),
        ("openai-gpt-oss-120b", True, True),
        ("deepseek-ai-DeepSeek-R1-Distill-Llama-8B", True, True),
        ("meta-llama-Llama-3.2-3B-Instruct", False, False),
    ],
)
def test_the_reasoning_switch_is_probed(real, name, can_think, by_default):
    assert (real[name].can_think, real[name].thinks_by_default) == (can_think, by_default)


def test_a_reply_as_each_template_writes_it_is_split_again(real):
    split = 0
    for name, template in real.items():
        prompt = template.render(chat("hi"), think=True)
        turns = [*chat("hi"), Message.of("assistant", "ANSWER", "THOUGHT")]
        whole = template.render(turns, think=True, generation_prompt=False)
        if whole.startswith(prompt) and "THOUGHT" in whole and name != "Qwen3-ASR":
            reply = ReplyText(template.reasoning_format, template.reasoning_format.is_open(prompt))
            reply.add((whole[len(prompt) :].partition("ANSWER")[0] + "ANSWER").encode())
            assert reply.take() == ("ANSWER", "THOUGHT"), name
            split += 1
    assert split >= 25


def test_a_template_that_takes_only_parts_lays_out_text_and_pictures():
    template = ChatTemplate(idefics3.TEMPLATE)
    assert template.render(chat("|0||1|a", "b", "c|2|"), image_mark="|") == (
        "<|im_start|>User:|0||1|a<end_of_utterance>\nAssistant: b<end_of_utterance>\n"
        "User: c|2|<end_of_utterance>\nAssistant:"
    )
    assert "User: |0|<image>" in template.render(chat("|0|<image>"), image_mark="|")


def test_no_real_template_loses_a_picture_or_prints_its_part(real):
    for name, template in real.items():
        prompt = template.render(chat("|0|a|1|"), image_mark="|")
        assert prompt.count("|0|a|1|") == 1, name
        assert prompt.count("type") == template.render(chat("a")).count("type"), name


@pytest.mark.parametrize("name", get_args(TemplateName))
def test_fallback_templates_keep_every_message(name):
    template = fallback_template(name, "</s>")
    prompt = template.render(template.adapt(AWKWARD))
    assert all(f"text-{n}" in prompt for n in range(7))


@pytest.mark.parametrize(
    "source",
    [
        "{{ messages[0].content }}{{ ''.__class__.__mro__[1].__subclasses__() }}",
        "{{ messages[0].content }}{% include 'pyproject.toml' %}",
        "{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}",
        "{% for m in messages %}",
        "no message at all",
    ],
)
def test_a_template_that_misbehaves_is_refused(source):
    with pytest.raises(HomespunError, match="Choose another template"):
        ChatTemplate(source)


@pytest.mark.parametrize(
    "body",
    [
        "{% if not ns.done %}{{ n }}{% set ns.done = n > 1 %}{% endif %}",
        "{% if ns.done %}{% else %}{{ n }}{% set ns.done = n > 1 %}{% endif %}",
    ],
)
def test_a_loop_that_would_only_idle_on_is_left(body):
    source = "{% set ns = namespace(done=false) %}{% for n in numbers %}" + body + "{% endfor %}"
    whole = environment.from_string(source).render(numbers=range(9))
    assert compiled(source).render(numbers=(numbers := iter(range(9)))) == whole == "012"
    assert next(numbers) == 4
