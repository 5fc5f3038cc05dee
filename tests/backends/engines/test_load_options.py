"""The settings that a person can change for one model, on real engines."""

import subprocess
import sys
from dataclasses import replace

import pytest

from backends.convert.writer import convert
from backends.engines import placement
from backends.protocol.failure import HomespunError
from backends.protocol.requests import Convert
from tests.support.data import (
    DATA,
    ENGINES,
    HYBRID,
    HYBRID_GGUF,
    WINDOW_GGUF,
    needs_mlx,
    random_model,
    write_adapter,
)
from tests.support.rig import Rig

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("engine", ENGINES)
def test_an_adapter_changes_the_reply_and_a_wrong_one_is_named(engine, tmp_path):
    model = random_model(tmp_path / "model")
    if engine == "llama.cpp":
        convert(Convert(str(model), str(model := tmp_path / "m.gguf"), "F32"), lambda _: None)

    def reply(adapter):
        with Rig(model, engine, adapter=adapter) as rig:
            return rig.ask("hello", max_tokens=8).done.tokens

    plain = reply(None)
    assert reply(write_adapter(engine, tmp_path / "idle", 0)) == plain
    assert reply(write_adapter(engine, tmp_path / "strong", 1)) != plain
    for wrong, said in ((WINDOW_GGUF, "not a LoRA adapter"), (tmp_path / "gone", "is missing")):
        with pytest.raises(HomespunError, match=said):
            reply(str(wrong))


@pytest.mark.parametrize("engine", ENGINES)
def test_a_quantised_cache_still_remembers_and_rewinds(engine):
    with Rig(HYBRID if engine == "mlx" else HYBRID_GGUF, engine, cache_type="q8_0") as rig:
        assert [rig.ask(f"say {word}").text for word in ("otter", "lamp")] == ["otter", "lamp"]


def test_llama_cpp_accepts_the_rule_that_keeps_experts_on_the_cpu(monkeypatch):
    plan_load = placement.plan_load
    monkeypatch.setattr(
        placement, "plan_load", lambda *given: replace(plan_load(*given), experts_on_cpu=99)
    )
    with Rig(WINDOW_GGUF, "llama.cpp") as rig:
        assert rig.ask("say otter").text == "otter"


@needs_mlx
def test_mlx_answers_without_importing_transformers():
    script = (
        "import sys; from tests.support.rig import Rig\n"
        "print(Rig(sys.argv[1], 'mlx').ask('say otter').text, 'transformers' in sys.modules)"
    )
    command = [sys.executable, "-c", script, str(HYBRID)]
    ran = subprocess.run(command, cwd=DATA.parents[1], capture_output=True, text=True, check=True)
    assert ran.stdout.split() == ["otter", "False"]
