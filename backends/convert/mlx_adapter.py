"""Writes a PEFT adapter as mlx-lm's own kind of adapter folder."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from backends.convert.peft import EMBEDDING, HEAD, PeftAdapter, text_module
from backends.engines.mlx.light_import import import_models_only

Layers = dict[str, tuple[str, tuple[int, int]]]  # by `text_module`: mlx-lm's name, and the shape


def adaptable_layers(model: Path) -> Layers:
    """Asked of mlx-lm, which renames some of a model's modules. No weights are read."""
    import_models_only()
    from mlx import nn

    from backends.engines.mlx.opening import open_lazily

    loaded = open_lazily(model)
    layers: Layers = {}
    for name, module in loaded.named_modules():
        if isinstance(module, nn.Linear | nn.QuantizedLinear):
            layers[text_module(name)] = name, _shape(module)
        elif isinstance(module, nn.Embedding | nn.QuantizedEmbedding):
            tokens, width = _shape(module)
            layers[text_module(name)] = name, (width, tokens)
    return layers


def _shape(module: Any) -> tuple[int, int]:
    rows, columns = module.weight.shape
    return rows, columns * 32 // module.bits if "scales" in module else columns


def write_adapter(adapter: PeftAdapter, layers: Layers, target: Path) -> None:
    import mlx.core as mx

    rank = max(len(lora.a) for lora in adapter.loras.values())
    keys, weights = [], {}
    for module, lora in adapter.loras.items():
        if module == EMBEDDING and HEAD not in layers:
            raise adapter.tied(module)
        name, shape = layers.get(module, ("", None))
        if shape != lora.shape:
            raise adapter.mismatch(module, exists=shape is not None)
        unused = 0, rank - len(lora.a)  # mlx-lm has one rank for all, and zeros change nothing
        weights[f"{name}.lora_a"] = mx.array(np.pad(lora.a.T, ((0, 0), unused)))
        weights[f"{name}.lora_b"] = mx.array(np.pad(lora.b.T, (unused, (0, 0))))
        keys.append(name)
    target.mkdir()
    mx.save_safetensors(str(target / "adapters.safetensors"), weights)
    # The keys are whole names, so they choose the layers by themselves.
    parameters = {"rank": rank, "scale": 1.0, "dropout": 0.0, "keys": keys}
    config = {"num_layers": 0, "lora_parameters": parameters}
    (target / "adapter_config.json").write_text(json.dumps(config))
