"""Both engines against transformers, and against the tiny models' own templates."""

import shutil
from itertools import takewhile

import pytest

from backends.protocol.events import Notice
from backends.protocol.failure import HomespunError
from backends.protocol.messages import Message
from tests.support.data import (
    ENGINES,
    HYBRID,
    HYBRID_GGUF,
    WINDOW,
    WINDOW_GGUF,
    edit_json,
    needs_mlx,
    reference,
    split_gguf,
)
from tests.support.rig import Rig, chat

pytestmark = pytest.mark.slow

NEAR_TIE = 0.1
END_OF_TURN = 2


@pytest.mark.parametrize("engine", ENGINES)
def test_smollm_matches_transformers_up_to_the_first_near_tie(engine, on_gpu, smollm, smollm_gguf):
    path = smollm if engine == "mlx" else smollm_gguf("F32")
    with Rig(path, engine, device="auto" if on_gpu else "cpu") as rig:
        assert (rig.scheduler.info.device != "cpu") == on_gpu
        # MLX takes a third of a second for each token on a slow processor.
        cases, longest = (2, 10) if engine == "mlx" else (None, None)
        for case in reference("greedy")[:cases]:
            margins = case["margins"][:longest]
            certain = len(list(takewhile(lambda margin: margin >= NEAR_TIE, margins)))
            messages = tuple(Message.of(m["role"], m["content"]) for m in case["messages"])
            done = rig.ask(messages, max_tokens=max(1, certain)).done
            assert done.prompt_tokens == case["prompt_tokens"]
            ended = [END_OF_TURN] if done.finish_reason == "stop" else []
            assert (done.tokens + ended)[:certain] == case["tokens"][:certain]


@pytest.mark.parametrize("engine", ENGINES)
def test_reasoning_is_split_off_and_can_be_switched_off(engine):
    with Rig(HYBRID if engine == "mlx" else HYBRID_GGUF, engine) as rig:
        assert (rig.scheduler.info.can_think, rig.scheduler.info.thinks_by_default) == (True, True)
        thinking, direct = rig.ask("say otter"), rig.ask("say otter", think=False)
        assert rig.engine.vocabulary.bos not in thinking.done.prompt_tokens
    assert (thinking.reasoning, thinking.text) == ("Let me see.", "otter")
    assert (direct.reasoning, direct.text) == ("", "otter")


@pytest.mark.parametrize("engine", ENGINES)
def test_a_strict_template_takes_a_system_prompt_and_a_stopped_reply(engine):
    with Rig(WINDOW if engine == "mlx" else WINDOW_GGUF, engine) as rig:
        prompt = rig.ask(chat("one", "", "two", system="Be brief.")).done.prompt_tokens
        text = "".join(map(rig.engine.vocabulary.token_text, prompt))
        assert not rig.scheduler.info.can_think
    assert (
        text
        == "<bos><start_of_turn>user\nBe brief.\n\none\n\ntwo<end_of_turn>\n<start_of_turn>model\n"
    )


@pytest.mark.parametrize("engine", ENGINES)
def test_the_configs_end_token_and_the_tokenizers_both_count(engine):
    with Rig(WINDOW if engine == "mlx" else WINDOW_GGUF, engine) as rig:
        assert {384, 387} <= rig.engine.vocabulary.end_tokens


@needs_mlx
def test_mlx_is_right_in_the_models_own_bfloat16_too(monkeypatch):
    from backends.engines.mlx import engine as mlx_engine

    opened = mlx_engine._opened
    monkeypatch.setattr(mlx_engine, "_opened", lambda path, _: opened(path, False))
    for model in (HYBRID, WINDOW):
        with Rig(model, "mlx") as rig:
            for code in (263, 517):
                assert (
                    rig.ask(chat(f"the code is {code}", "Noted.", "code?")).text == f"It is {code}."
                )


@needs_mlx
@pytest.mark.parametrize("template", ["{% if %}", None])
def test_a_broken_or_missing_template_gets_a_fallback(template, tmp_path):
    folder = shutil.copytree(WINDOW, tmp_path / "Prøve [試験]")
    file = folder / "chat_template.jinja"
    file.write_text(template) if template else file.unlink()
    with Rig(folder, "mlx") as rig:
        assert [event.topic for event in rig.load_events if isinstance(event, Notice)] == [
            "template"
        ]
        assert rig.scheduler.info.fallback_template == "gemma"
        assert rig.ask("say otter").text == "otter"


@needs_mlx
def test_a_repositorys_code_is_never_run(tmp_path):
    folder = shutil.copytree(WINDOW, tmp_path / "model")
    (folder / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    edit_json(folder / "config.json", model_file="custom.py")
    with pytest.raises(HomespunError, match="never runs"):
        Rig(folder, "mlx")
    assert not (tmp_path / "ran").exists()


def test_any_shard_loads_the_whole_model(tmp_path):
    shards = split_gguf(WINDOW_GGUF, tmp_path, 3)
    with Rig(shards[1], "llama.cpp") as rig:
        assert rig.ask("say otter").text == "otter"
    shards[2].unlink()
    with pytest.raises(HomespunError, match=r"00003-of-00003\.gguf is missing"):
        Rig(shards[0], "llama.cpp")


def test_an_architecture_that_llama_cpp_lacks_is_named(tmp_path):
    path = tmp_path / "future.gguf"
    path.write_bytes(WINDOW_GGUF.read_bytes().replace(b"gemma3", b"gemma9"))
    with pytest.raises(HomespunError, match=r"gemma9.*Update Homespun"):
        Rig(path, "llama.cpp")


def test_a_file_that_lacks_only_its_last_bytes_is_called_incomplete(tmp_path):
    path = tmp_path / "short.gguf"
    path.write_bytes(WINDOW_GGUF.read_bytes()[:-64])
    with pytest.raises(HomespunError, match="cut short"):
        Rig(path, "llama.cpp")
