"""A tiny Idefics3 with seeded random weights, and the pictures that references were made with."""

import json

import numpy as np
from PIL import Image, ImageDraw
from safetensors.numpy import load_file, save_file

from backends.protocol.messages import ImagePart, Message, TextPart
from tests.support.data import edit_json, random_model
from tests.support.files import saved

TILE, WIDTH = 32, 64
# Like SmolVLM's, it takes only lists of parts, and puts no space before a picture.
TEMPLATE = (
    "<|im_start|>{% for turn in messages %}{{ turn.role.title() }}:"
    "{{ ' ' if turn.content[0].type == 'text' }}{% for part in turn.content %}"
    "{{ '<image>' if part.type == 'image' else part.text }}{% endfor %}<end_of_utterance>\n"
    "{% endfor %}{{ 'Assistant:' if add_generation_prompt }}"
)
_MARKERS = (
    *("<image>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>"),
    *(f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)),
)


def random_idefics3(folder):
    random_model(folder, hidden_size=WIDTH, head_dim=16, rope_theta=100000.0)
    (folder / "chat_template.jinja").unlink()
    tokenizer = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))
    last = tokenizer["added_tokens"][-1]
    ids = {marker: token for token, marker in enumerate(_MARKERS, last["id"] + 1)}
    added = [last | {"id": token, "content": text, "special": True} for text, token in ids.items()]
    edit_json(folder / "tokenizer.json", added_tokens=tokenizer["added_tokens"] + added)
    edit_json(folder / "tokenizer_config.json", eos_token="<end_of_utterance>")

    vision = {"hidden_size": 32, "intermediate_size": 96, "num_hidden_layers": 2}
    vision |= {"num_attention_heads": 2, "image_size": TILE, "patch_size": 4}
    files = {
        "config": {
            "model_type": "idefics3",
            "architectures": ["Idefics3ForConditionalGeneration"],
            "image_token_id": ids["<image>"],
            "scale_factor": 2,
            "text_config": json.loads((folder / "config.json").read_text()),
            "vision_config": vision | {"model_type": "idefics3"},
        },
        "preprocessor_config": {
            "size": {"longest_edge": 4 * TILE},
            "max_image_size": {"longest_edge": TILE},
            "image_mean": [0.4, 0.5, 0.6],
            "image_std": [0.3, 0.4, 0.5],
        },
        "chat_template": {"chat_template": TEMPLATE},
    }
    for name, value in files.items():
        (folder / f"{name}.json").write_text(json.dumps(value))
    weights = {
        name.replace("model.", "model.text_model."): weight
        for name, weight in load_file(folder / "model.safetensors").items()
    }
    save_file(weights | _encoder_weights(), folder / "model.safetensors", {"format": "pt"})
    return folder


def _encoder_weights():
    layer = {f"self_attn.{name}_proj": (32, 32) for name in ("q", "k", "v", "out")}
    layer |= {"layer_norm1": (32,), "layer_norm2": (32,), "mlp.fc1": (96, 32), "mlp.fc2": (32, 96)}
    parts = {"embeddings.patch_embedding": (32, 3, 4, 4), "post_layernorm": (32,)}
    parts |= {f"encoder.layers.{n}.{name}": shape for n in (0, 1) for name, shape in layer.items()}
    shapes = {
        "connector.modality_projection.proj.weight": (WIDTH, 4 * 32),
        "vision_model.embeddings.position_embedding.weight": (64, 32),
    }
    for name, shape in parts.items():
        shapes |= {f"vision_model.{name}.weight": shape, f"vision_model.{name}.bias": shape[:1]}
    random = np.random.default_rng(1)
    return {
        f"model.{name}": random.normal(
            float("norm" in name and "weight" in name), 0.15, shape
        ).astype(np.float32)
        for name, shape in shapes.items()
    }


def drawn(shape, colour, width, height):
    image = Image.new("RGB", (width, height), "white")
    x, y, reach = width // 2, height // 2, min(width, height) // 3
    draw = ImageDraw.Draw(image)
    paint = {"circle": draw.ellipse, "square": draw.rectangle}[shape]
    paint((x - reach, y - reach, x + reach, y + reach), colour)
    return image


def asking(content):
    """A reference's question: each item is text, or the arguments of `drawn`."""
    parts = (
        TextPart(each) if isinstance(each, str) else ImagePart(saved(drawn(*each), "PNG"))
        for each in content
    )
    return (Message("user", tuple(parts)),)


def outline(tokens, image_token=-1):
    """A prompt with each run of image cells as minus its length."""
    runs = []
    for token in tokens:
        if token >= 0 and token != image_token:
            runs.append(token)
        elif runs[-1] < 0:
            runs[-1] -= 1
        else:
            runs.append(-1)
    return runs
