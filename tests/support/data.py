"""The committed test models and references, and small models made on the spot."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from backends.hardware.gpus import is_apple_silicon

DATA = Path(__file__).parents[1] / "data"
HYBRID = DATA / "models/tiny-hybrid"
WINDOW = DATA / "models/tiny-window"
HYBRID_GGUF = DATA / "models/tiny-hybrid-gguf/tiny-hybrid-F16.gguf"
WINDOW_GGUF = DATA / "models/tiny-window-gguf/tiny-window-F16.gguf"
PROJECTOR = DATA / "models/tiny-hybrid-gguf/mmproj-tiny-hybrid-F16.gguf"

MCP_SERVER = (sys.executable, "-P", str(Path(__file__).with_name("mcp_server.py")))

needs_mlx = pytest.mark.skipif(
    sys.platform != "linux" and not is_apple_silicon(), reason="MLX has no build for this system"
)
ENGINES = ["llama.cpp", pytest.param("mlx", marks=needs_mlx)]


def reference(name):
    return json.loads((DATA / f"reference/{name}.json").read_text(encoding="utf-8"))["cases"]


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text(encoding="utf-8")) | changes))


def random_model(folder, model_type="llama", shards=1, **changes):
    """Random weights with tiny-hybrid's tokenizer, whose 396 tokens are padded to 512."""
    folder.mkdir(parents=True)
    for name in ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja"):
        shutil.copy(HYBRID / name, folder)
    config = {
        "model_type": model_type,
        "hidden_size": 256,
        "intermediate_size": 256,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 32 if model_type == "qwen3" else 64,
        "vocab_size": 512,
        "max_position_embeddings": 2048,
        "rms_norm_eps": 1e-6,
        "rope_theta": 10000.0,
        "tie_word_embeddings": False,
        "eos_token_id": 385,
    } | changes
    (folder / "config.json").write_text(json.dumps(config))

    head, width, inner = (config[key] for key in ("head_dim", "hidden_size", "intermediate_size"))
    heads, cached = config["num_attention_heads"], config["num_key_value_heads"]
    layer = {
        "input_layernorm.weight": (width,),
        "post_attention_layernorm.weight": (width,),
        "self_attn.o_proj.weight": (width, heads * head),
        "mlp.gate_proj.weight": (inner, width),
        "mlp.up_proj.weight": (inner, width),
        "mlp.down_proj.weight": (width, inner),
    }
    for name, count in (("q", heads), ("k", cached), ("v", cached)):
        layer[f"self_attn.{name}_proj.weight"] = (count * head, width)
        if model_type == "qwen2":
            layer[f"self_attn.{name}_proj.bias"] = (count * head,)
    if model_type == "qwen3":
        layer |= {"self_attn.q_norm.weight": (head,), "self_attn.k_norm.weight": (head,)}
    shapes = {"model.embed_tokens.weight": (512, width), "model.norm.weight": (width,)}
    layers = range(config["num_hidden_layers"])
    shapes |= {f"model.layers.{n}.{name}": shape for n in layers for name, shape in layer.items()}
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = (512, width)

    random = np.random.default_rng(0)
    weights = [
        (name, random.normal(float("norm" in name), 0.1, shape).astype(np.float32))
        for name, shape in shapes.items()
    ]
    for index in range(shards):
        suffix = f"-{index + 1:05}-of-{shards:05}" if shards > 1 else ""
        save_file(dict(weights[index::shards]), folder / f"model{suffix}.safetensors")
    return folder


def write_adapter(engine, path, strength):
    random = np.random.default_rng(1)
    down, up = (random.normal(0, 0.3, shape).astype(np.float32) for shape in ((4, 256), (256, 4)))
    if engine == "mlx":
        path.mkdir()
        name = "model.layers.1.mlp.down_proj"
        weights = {f"{name}.lora_a": down.T.copy(), f"{name}.lora_b": up.T.copy() * strength}
        save_file(weights, path / "adapters.safetensors")
        lora = {"rank": 4, "scale": 1, "dropout": 0, "keys": ["mlp.down_proj"]}
        (path / "adapter_config.json").write_text(
            json.dumps({"num_layers": 1, "lora_parameters": lora})
        )
    else:
        import gguf

        writer = gguf.GGUFWriter(path, "llama")
        writer.add_type("adapter")
        writer.add_string("adapter.type", "lora")
        writer.add_float32("adapter.lora.alpha", 4)
        writer.add_tensor("blk.1.ffn_down.weight.lora_a", down)
        writer.add_tensor("blk.1.ffn_down.weight.lora_b", up * strength)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
    return str(path)


def split_gguf(source, folder, count):
    """Write `source` as shards, and return their paths."""
    import gguf

    reader = gguf.GGUFReader(source)
    folder.mkdir(parents=True, exist_ok=True)
    architecture = reader.fields["general.architecture"].contents()
    per_shard = -(-len(reader.tensors) // count)
    writer = gguf.GGUFWriter(folder / source.name, architecture, split_max_tensors=per_shard)
    for name, field in reader.fields.items():
        if not name.startswith("GGUF.") and name != "general.architecture":
            writer.add_key_value(name, field.contents(), *field.types)
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return sorted(folder.glob("*-of-*.gguf"))
