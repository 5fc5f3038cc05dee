"""Small models with seeded random weights, in the layouts of the models that people run.

Both engines get the same weights, so each is a reference for the other.
"""

from functools import partial
from pathlib import Path

from tests.support.architectures import gemma3, gemma4, gpt_oss, llama, qwen35
from tests.support.architectures.writers import write_folder, write_gguf

_CHAT = {
    "llama": llama.model,  # SmolLM2
    "qwen35": qwen35.model,  # Qwen3.5 and 3.8
    "qwen35-moe": partial(qwen35.model, **qwen35.EXPERTS),
    "gemma3": gemma3.model,
    "gemma4": gemma4.model,  # 12B
    "gemma4-shared-kv": partial(gemma4.model, **gemma4.SHARED_KV),  # E2B and E4B
    "gemma4-moe": partial(gemma4.model, **gemma4.EXPERTS),  # 26B A4B
    "gpt-oss": gpt_oss.model,
}
NAMES = tuple(_CHAT)
WITH_EXPERTS = ("qwen35-moe", "gemma4-moe", "gpt-oss")
WITH_VISION = ("qwen35", "qwen35-moe")  # they borrow tiny-hybrid's tower
EMBEDDER = "gemma-embedding2"  # for llama.cpp only


def build(name, engine, folder, quantised=False, **changes) -> Path:
    """Write a model under `folder`, unless it is there already, and return the path to load.

    `quantised` stores the matrices in 4 bits. `changes` replace keys of the model's config.json,
    such as `num_hidden_layers`, on either engine.
    """
    words = [name, *["4bit"] * quantised, *(f"{key}={changes[key]}" for key in sorted(changes))]
    place = Path(folder, engine, "-".join(words))
    path = place if engine == "mlx" else place / f"{name}.gguf"
    if not path.exists():
        place.mkdir(parents=True, exist_ok=True)
        model = (gemma4.embedder if name == EMBEDDER else _CHAT[name])(**changes)
        (write_folder if engine == "mlx" else write_gguf)(model, path, quantised)
    return path
