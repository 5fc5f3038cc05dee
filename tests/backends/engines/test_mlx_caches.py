import json
import shutil

import pytest

from backends.protocol.failure import HomespunError
from tests.support.data import HYBRID, WINDOW, needs_mlx
from tests.support.rig import FILLER, Rig

pytestmark = [needs_mlx, pytest.mark.slow]

SMALL = {
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 4,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 32,
    "vocab_size": 512,
    "max_position_embeddings": 2048,
    "sliding_window": 32,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
}
GPT_OSS = {"model_type": "gpt_oss", "num_local_experts": 2, "num_experts_per_tok": 1}
GEMMA_4 = {"model_type": "gemma4_text", "global_head_dim": 32, "hidden_size_per_layer_input": 0}


def built(folder, config):
    import mlx.core as mx
    from mlx.utils import tree_flatten
    from mlx_lm.utils import _get_classes

    model, arguments = _get_classes(config := SMALL | config)
    weights = dict(tree_flatten(model(arguments.from_dict(config)).parameters()))
    mx.save_safetensors(str(folder / "model.safetensors"), weights)
    (folder / "config.json").write_text(json.dumps(config))
    for name in ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja"):
        shutil.copy(HYBRID / name, folder)
    return folder


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        (GPT_OSS, "attention sinks"),
        (GEMMA_4 | {"num_kv_shared_layers": 2}, "share their keys and values"),
        (GEMMA_4 | {"num_kv_shared_layers": 0, "global_head_dim": 48}, "group size"),
    ],
)
def test_a_quantised_cache_is_refused_by_name_where_mlx_lm_cannot_use_one(tmp_path, config, reason):
    with pytest.raises(HomespunError, match=reason) as raised:
        Rig(built(tmp_path, config), "mlx", cache_type="q8_0")
    assert raised.value.failure.code == "cache_type_unsupported"
    with Rig(tmp_path, "mlx") as rig:
        assert rig.ask("hi", max_tokens=1).done


def test_gemma_4_without_shared_layers_takes_a_quantised_cache(tmp_path):
    folder = built(tmp_path, GEMMA_4 | {"num_kv_shared_layers": 0})
    with Rig(folder, "mlx", cache_type="q8_0") as rig:
        assert rig.ask("hi", max_tokens=1).done


def test_running_out_of_memory_in_a_prompt_is_not_called_a_bug(monkeypatch):
    def fail(*_):
        raise RuntimeError("[METAL] Command buffer execution failed: Insufficient Memory.")

    with Rig(WINDOW, "mlx") as rig:
        with monkeypatch.context() as patch:
            patch.setattr("mlx.core.eval", fail)
            assert rig.ask("say otter").failure.kind == "memory"
        assert rig.ask("say otter").text == "otter"


def test_buffers_are_kept_between_chunks_until_they_pile_up(monkeypatch):
    import mlx.core as mx

    cleared = []
    with Rig(WINDOW, "mlx", batch=128) as rig, monkeypatch.context() as patch:
        patch.setattr(mx, "clear_cache", lambda: cleared.append(1))
        patch.setattr(mx, "get_cache_memory", lambda: 1 << 20)
        chunks = rig.count_prefills()
        rig.ask(FILLER * 3, max_tokens=1)
        assert len(chunks) > 2 and not cleared
        patch.setattr(mx, "get_cache_memory", lambda: 1 << 30)
        rig.ask("say otter", max_tokens=1)
        assert cleared
