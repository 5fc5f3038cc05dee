"""Real models' shapes, and ordinary computers, for testing plans with neither at hand.

The shapes follow the models' published configs. They have not been checked against the files.
"""

from dataclasses import replace

import msgspec

from backends.formats.folder_layers import folder_layer
from backends.formats.model_config import ModelConfig
from backends.planning.computer import ComputerDescription

GB = 10**9


def shape(gb, layers, width, heads, kv_heads, head_dim, vocabulary, tied=False, experts=0, **more):
    """`experts` is their share of the layers' weights."""
    projector_gb, used = more.pop("projector", 0), more.pop("used", 1)
    embedding = round(vocabulary * width * 0.7)
    other = embedding * (1 if tied else 2)
    each = round((gb * GB - other) / layers)
    hf_config = more | {
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "head_dim": head_dim,
    }
    return ModelConfig(
        *("any", "Q4", 131072, width, vocabulary),
        tuple(folder_layer(hf_config, n, each, round(each * experts)) for n in range(layers)),
        other,
        lookup_bytes=0 if tied else embedding,
        expert_share=used,
        formats={"ggml-12": 1},
        projector_bytes=round(projector_gb * GB),
    )


def qwen(gb, layers, width, heads, kv_heads, value_heads, projector, tied=False):
    linear = {
        "full_attention_interval": 4,
        "linear_num_value_heads": value_heads,
        "linear_num_key_heads": 16,
        "linear_value_head_dim": 128,
        "linear_key_head_dim": 128,
        "linear_conv_kernel_dim": 4,
    }
    return shape(
        gb, layers, width, heads, kv_heads, 256, 248320, tied, projector=projector, **linear
    )


def gemma(gb, layers, width, global_heads, **more):
    attention = {
        "sliding_window_pattern": 6,
        "sliding_window": 1024,
        "global_head_dim": 512,
        "attention_k_eq_v": True,
        "num_global_key_value_heads": global_heads,
    }
    return shape(gb, layers, width, 16, 8, 256, 262144, True, **attention | more)


def for_mlx(config):
    return replace(config, formats={"mlx-4": 1})


MODELS = {
    "smollm2-135m": replace(shape(0.145, 30, 576, 9, 3, 64, 49152, True), trained_context=8192),
    "qwen3.5-2b": qwen(1.28, 24, 2048, 8, 2, 16, 0.67, tied=True),
    "qwen3.5-4b": qwen(2.7, 32, 2560, 16, 4, 32, 0.67, tied=True),
    "qwen3.5-9b": qwen(5.68, 32, 4096, 16, 4, 32, 0.92),
    "gemma-4-12b": gemma(7.22, 48, 3840, 1, projector=0.17),
    "gemma-4-26b": gemma(14.6, 30, 2816, 2, experts=0.9, used=8 / 128, projector=1.19),
    "qwen3.8-27b": qwen(16.5, 64, 5120, 24, 4, 48, 0.93),
    "qwen3.8-27b-q8": qwen(28.6, 64, 5120, 24, 4, 48, 0.93),
    "dense-8b": shape(4.5, 32, 4096, 32, 8, 128, 128256),
    "experts-30b": shape(18.6, 48, 2048, 32, 4, 128, 151936, experts=0.965, used=8 / 128),
    "gpt-oss-20b": shape(
        *(12.1, 24, 2880, 64, 8, 64, 201088),
        experts=0.92,
        used=4 / 32,
        sliding_window_pattern=2,
        sliding_window=128,
    ),
}


def described(system, memory, available, *gpus):
    fields = {"system": system, "memory": memory, "available": available, "gpus": list(gpus)}
    return msgspec.convert(fields, ComputerDescription)


def mac(memory, available, working_set):
    metal = {"kind": "metal", "memory": working_set, "shared": True}
    return described("macos", memory, available, metal)


def pc(memory, *cards, kind="cuda"):
    gpus = [{"kind": kind, "memory": card} for card in cards]
    return described("windows", memory, memory * 0.75, *gpus)


COMPUTERS = {
    "8 GB Mac, idle": mac(8, 4, 5.3),
    "8 GB Mac, busy": mac(8, 1.5, 5.3),
    "16 GB Mac, idle": mac(16, 10, 10.6),
    "16 GB Mac, busy": mac(16, 4, 10.6),
    "36 GB Mac, idle": mac(36, 27, 27),
    "36 GB Mac, busy": mac(36, 9, 27),
    "6 GB card": pc(16, 6),
    "8 GB card": pc(32, 8),
    "12 GB card": pc(32, 12),
    "16 GB card": pc(32, 16, kind="vulkan"),
    "24 GB card": pc(64, 24),
    "two cards": pc(32, 8, 12),
    "integrated GPU": described("linux", 16, 11, {"kind": "vulkan", "memory": 8, "shared": True}),
    "8 GB, no GPU": pc(8),
    "32 GB, no GPU": pc(32),
}
