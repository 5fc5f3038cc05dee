import json
import shutil
from dataclasses import asdict

import numpy as np
import pytest
from PIL import Image

from backends.formats.projectors import projector_for
from backends.protocol.failure import HomespunError
from backends.protocol.messages import ImagePart, Message, TextPart
from backends.protocol.sampling_params import Sampling
from tests.support.data import (
    ENGINES,
    HYBRID,
    HYBRID_GGUF,
    PROJECTOR,
    WINDOW_GGUF,
    edit_json,
    needs_mlx,
)
from tests.support.files import COLOURS, picture, saved
from tests.support.rig import Rig, cache_in, chat, endless

pytestmark = pytest.mark.slow


def showing(data, text="colour?"):
    return (Message("user", (ImagePart(data), TextPart(text))),)


def noise(size):
    pixels = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    return Image.fromarray(pixels).resize((32 * size[1], 32 * size[0]), Image.Resampling.NEAREST)


def logits_after(rig, messages, **options):
    answer = rig.ask(messages, max_tokens=1, token_probs=True, think=False, **options)
    found = answer.done.closest_call
    return answer.done, dict(zip(found.tokens[:8], found.logits, strict=False))


@pytest.fixture(params=ENGINES)
def vision_rig(request):
    with Rig(HYBRID if request.param == "mlx" else HYBRID_GGUF, request.param) as rig:
        yield rig


def test_each_colour_is_named_when_only_the_image_changes(vision_rig):
    for colour in [*COLOURS, "red"]:
        assert vision_rig.ask(showing(picture(colour))).text == f"It is {colour}."
    together = {
        colour: vision_rig.submit(showing(picture(colour, (160, 64)))) for colour in COLOURS
    }
    vision_rig.drain()
    assert {c: answer.text for c, answer in together.items()} == {c: f"It is {c}." for c in COLOURS}


def test_an_image_is_prefilled_once_and_later_turns_equal_a_cold_run(vision_rig, tmp_path):
    first, cache = showing(saved(noise((3, 5)), "PNG")), cache_in(tmp_path / "chat")
    later = (*first, *chat("", "It is red.", "say otter")[1:])
    prefills, prefill = [], vision_rig.engine.prefill_image
    vision_rig.engine.prefill_image = lambda *arguments: (prefills.append(1), prefill(*arguments))
    vision_rig.speculative_prefill(showing(first[0].parts[0].data, "col"), cache=cache)
    vision_rig.drain()
    assert len(prefills) == 1
    vision_rig.ask(first, cache=cache, think=False)
    _, warm = logits_after(vision_rig, later, cache=cache)
    assert len(prefills) == 1
    vision_rig.scheduler.save_caches()
    for options in ({}, {"cache": cache}):
        with Rig(vision_rig.load.path, vision_rig.load.engine) as fresh:
            done, logits = logits_after(fresh, later, **options)
        assert (done.cached_tokens > 15) == bool(options)
        assert logits == pytest.approx(warm, abs=0.05)


def test_penalties_and_drafts_skip_an_image(vision_rig):
    sampling = endless(vision_rig, Sampling(temperature=0, repetition_penalty=1.3))
    twice = (*showing(picture("red"), "a"), *chat("", "b")[1:], *showing(picture("red"), "a"))
    assert vision_rig.ask(twice, sampling).text == vision_rig.cold(twice, sampling).text


@needs_mlx
def test_both_engines_agree_with_mlx_vlm_on_an_image_with_a_layout():
    import mlx.core as mx
    from mlx_vlm.utils import load_model, load_processor

    image = noise((3, 5))
    model, processor = load_model(HYBRID), load_processor(HYBRID, add_detokenizer=False)
    model.set_dtype(mx.float32)
    text = (
        "<|im_start|>user\n<|vision_start|><|image_pad|><|vision_end|>hm<|im_end|>\n"
        "<|im_start|>assistant\n<think>\n\n</think>\n\n"
    )
    given = processor(text=[text], images=[image])
    grid = given["image_grid_thw"]
    expected = model(given["input_ids"], given["pixel_values"], image_grid_thw=grid).logits[0, -1]
    for path, engine in ((HYBRID, "mlx"), (HYBRID_GGUF, "llama.cpp")):
        with Rig(path, engine) as rig:
            done, logits = logits_after(rig, showing(saved(image, "PNG"), "hm"))
        assert len(done.prompt_tokens) == given["input_ids"].size
        assert logits == pytest.approx({n: expected[n].item() for n in logits}, abs=0.03), engine


@needs_mlx
@pytest.mark.filterwarnings("ignore:At least one mel filter")
def test_gemma_4_with_random_weights_agrees_with_mlx_vlm(tmp_path):
    import mlx.core as mx
    from mlx.utils import tree_flatten
    from mlx_vlm.models import gemma4
    from mlx_vlm.utils import load_model, load_processor

    small = {"hidden_size": 64, "intermediate_size": 64, "head_dim": 32, "global_head_dim": 32}
    small |= {"num_attention_heads": 2, "num_key_value_heads": 2, "num_hidden_layers": 2}
    text = small | {"vocab_size": 512, "vocab_size_per_layer_input": 512, "sliding_window": 512}
    text |= {"num_kv_shared_layers": 0, "hidden_size_per_layer_input": 8}
    text |= {"layer_types": ["sliding_attention", "full_attention"], "model_type": "gemma4_text"}
    config = {"model_type": "gemma4", "image_token_id": 388, "vocab_size": 512}
    parts = {
        "text_config": gemma4.TextConfig(**text),
        "vision_config": gemma4.VisionConfig(**small),
    }
    mx.random.seed(0)
    weights = dict(tree_flatten(gemma4.Model(gemma4.ModelConfig(**config, **parts)).parameters()))
    mx.save_safetensors(str(tmp_path / "model.safetensors"), weights, {"format": "mlx"})
    for name in ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja"):
        shutil.copy(HYBRID / name, tmp_path)
    tokens = {"boi_token": "vision_start", "eoi_token": "vision_end", "image_token": "image_pad"}
    named = {key: f"<|{token}|>" for key, token in tokens.items()}
    edit_json(tmp_path / "tokenizer_config.json", extra_special_tokens=named)
    files = {
        "config": config | {"text_config": asdict(parts["text_config"]), "vision_config": small},
        "processor_config": {"image_processor": {"max_soft_tokens": 70}},
    }
    for name, value in files.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(value))

    image = noise((3, 5))
    prompt = "<|im_start|>user\n<|image_pad|>hm<|im_end|>\n"
    prompt += "<|im_start|>assistant\n<think>\n\n</think>\n\n"
    given = load_processor(tmp_path, add_detokenizer=False)(text=[prompt], images=[image])
    inputs = {key: given[key] for key in given.keys() - {"attention_mask"}}
    expected = load_model(tmp_path)(**inputs).logits[0, -1]
    with Rig(tmp_path, "mlx") as rig:
        _, logits = logits_after(rig, showing(saved(image, "PNG"), "hm"))
    assert logits == pytest.approx({n: expected[n].item() for n in logits}, abs=0.002)


@needs_mlx
def test_a_picture_that_mlx_cannot_take_is_not_blamed_on_the_model():
    with Rig(HYBRID, "mlx") as rig, pytest.raises(HomespunError, match="take that picture"):
        rig.submit(showing(picture("red", (900, 4))))


def test_a_model_without_vision_refuses_a_new_image_and_skips_an_old_one():
    with Rig(WINDOW_GGUF, "llama.cpp") as rig:
        with pytest.raises(HomespunError, match="cannot see"):
            rig.submit(showing(picture("red")))
        later = (*showing(picture("red")), *chat("", "It is red.", "say otter")[1:])
        assert -1 not in rig.ask(later).done.prompt_tokens


@pytest.mark.parametrize(
    ("name", "width", "belongs"),
    [
        ("mmproj-F16.gguf", 128, True),
        ("mmproj-model-f16.gguf", 128, True),
        ("My-Model.mmproj-Q8_0.gguf", 128, True),
        ("mmproj-other-F16.gguf", 128, False),
        ("mmproj-F16.gguf", 256, False),
    ],
)
def test_a_projector_must_belong_to_the_model(tmp_path, name, width, belongs):
    shutil.copy(PROJECTOR, tmp_path / name)
    assert bool(projector_for(tmp_path / "my-model-Q4_K_M.gguf", width)) == belongs
